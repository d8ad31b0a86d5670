import json

import pytest

from gate.errors import LoadError
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.project import read_project
from tests.agents.sources import PAYER

CLEAN = json.dumps({"graphs": {"café": "./pkg/a.py:graph"}, "env": ".env"}, indent=2)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"\n\n{CLEAN}\n\n".replace("\n", "\r\n").encode(),
        CLEAN.replace("graphs", "Graphs").replace('"env', '"ENV').encode(),
        CLEAN.replace("./pkg/a.py:graph", " .\\\\pkg\\\\a.py:graph ").encode(),
        CLEAN.replace('"./pkg/a.py:graph"', '{"path": "./pkg/a.py:graph"}').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, saved):
    file = tmp_path / "langgraph.json"
    file.write_text(CLEAN)
    clean = read_project(tmp_path)
    file.write_bytes(saved)
    assert read_project(tmp_path) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{\n// mine\n"graphs": {}}', "line 2, column 1"),
        (b'{"graphs": {"a": "x:y", "a": "x:z"}}', "'a' is there twice"),
        (b'{"graphs": {"caf\xe9": "x:y"}}', "not UTF-8"),
        (b'{"graphs": ["x:y"]}', 'needs "graphs"'),
        (b"[]", 'needs "graphs"'),
        (b'{"graphs": {"a": "x:y"}, "dependencies": "."}', "must be a list"),
        (b'{"graphs": {"a\\u0000": "x:y"}}', "plain characters"),
        (b"[" * 100_000, "can't be used"),
    ],
    ids=range(8),
)
def test_a_faulty_file_gets_a_message_that_names_the_cause(tmp_path, saved, cause):
    (tmp_path / "langgraph.json").write_bytes(saved)
    with pytest.raises(LoadError, match=cause):
        read_project(tmp_path)


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({"my-app/a.py": "from .b import graph", "my-app/b.py": PAYER}, "./my-app/a.py:graph"),
        ({"sub/a.py": "from sibling import graph", "sub/sibling.py": PAYER}, "sub/a.py:graph"),
        ({"pkg/__init__.py": "from .b import graph", "pkg/b.py": PAYER}, "pkg/__init__.py:graph"),
        ({"lib/local_dep.py": PAYER}, "local_dep:graph"),
        ({"email.py": PAYER}, "./email.py:graph"),
        ({"gate/__init__.py": "", "gate/a.py": PAYER}, "./gate/a.py:graph"),
    ],
)
def test_usual_layouts_and_clashing_names_import(folder, files, target):
    folder.write(files, {"a": target}, dependencies=["./lib", "requests>=2"])
    report = folder.describe()
    assert (report.error, {tool["name"] for tool in report.tools}) == ("", {"pay", "look"})


def test_two_files_of_one_name_stay_apart(folder):
    files = {"one/agent.py": PAYER, "two/agent.py": PAYER.replace("[pay, look]", "[look]")}
    graphs = {"a": "./one/agent.py:graph", "b": "./two/agent.py:graph"}
    folder.write(files, graphs, dependencies=["./one", "./two"])
    assert [len(folder.describe(key).tools) for key in graphs] == [2, 1]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "./agent.py", "must be like"),
        ("", "./absent.py:graph", "no Python file"),
        ("", "./agent.py:graph", "nothing named graph"),
        ("graph = 3", "./agent.py:graph", "not a graph or a function"),
        ("def graph(): pass", "./agent.py:graph", "returned NoneType"),
        ("import sys; sys.exit(2)", "./agent.py:graph", "SystemExit: 2"),
        ("def (", "./agent.py:graph", "SyntaxError"),
    ],
)
def test_a_faulty_entry_says_why(folder, source, target, cause):
    folder.write({"agent.py": source}, {"a": target})
    assert cause in folder.describe().error


def test_a_store_index_that_names_no_model_is_warned_of(folder):
    folder.write({"agent.py": PAYER}, store={"index": {"dims": 3}}, python_version="3.12")
    (warning,) = read_project(folder.path).ignored()
    assert warning.startswith('"store" in langgraph.json is ignored')


def test_a_key_that_is_not_known_is_warned_of(folder):
    folder.write({"agent.py": PAYER}, encrypt={"path": "./keys.py:cipher"})
    (warning,) = read_project(folder.path).ignored()
    assert warning.startswith('"encrypt" in langgraph.json is ignored')


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"encryption": {"path": "./keys.py:cipher"}}, '"encryption" in langgraph.json'),
        ({"env": {"LANGGRAPH_AES_KEY": "k" * 16}}, "The variable LANGGRAPH_AES_KEY"),
    ],
)
def test_a_project_that_asks_for_encryption_does_not_load(folder, setting, cause):
    folder.write({"agent.py": PAYER}, **setting)
    assert f"{cause} asks for encryption" in folder.describe().error


def test_an_env_file_that_is_missing_is_warned_of_even_if_loading_fails(folder, db, in_process):
    folder.write({"agent.py": "import os; os.environ['SHOP_KEY']"}, env=".env")
    agent = actions.register("shop", graph="a", acting_user=SYSTEM)
    actions.inspect([agent])
    assert agent.load_error
    assert "names .env, but there is no such file" in agent.inspection.warnings[0]
