"""Inspection in real, confined processes."""

import os
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gate.process.requirements import VERSIONS
from gate.testing import StandInDrex
from nace_review.agents import inspector
from tests.agents.sources import PAYER

KEY = "nace_only_for_these_tests"


def reports(folder, *keys):
    found = inspector.reports_on([folder.agent(key) for key in keys or "a"])
    return {agent.graph: report for agent, report in found}


def saying(expression):
    """An agent whose tool `look` has this value as its description."""
    return f"import os, sys\n{PAYER}\nlook.description = str({expression})\n"


def said(report):
    assert report.error == ""
    return next(tool["description"] for tool in report.tools if tool["name"] == "look")


def installed_with(package):
    names = [package]
    for name in names:
        for needed in map(Requirement, distribution(name).requires or ()):
            applies = not needed.marker or needed.marker.evaluate({"extra": ""})
            if applies and needed.name not in names:
                names.append(needed.name)
    return names


def make_environment(folder, *, with_libraries):
    """With libraries, it is as `pip install langgraph` leaves it: without `langchain`, or ours."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for name in installed_with("langgraph") if with_libraries else ():
        found = distribution(name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
    return packages


def test_an_agent_that_ends_its_process_or_calls_a_tool_stops_no_other(folder):
    caller = PAYER.replace('"""Look."""', '"""Look."""; open("looked", "w")')
    files = {
        "dies.py": "import os; os._exit(3)",
        "calls.py": caller + "look.invoke({'at': 'it'})",
        "well.py": saying("[os.getcwd(), 'django' in sys.modules]"),
    }
    folder.write(files, {name[:-3]: f"./{name}:graph" for name in files})
    found = reports(folder, "dies", "calls", "well")
    assert found["dies"].error == "Its process exited with status 3."
    assert "calls a tool as it loads" in found["calls"].error
    assert not (folder.path / "looked").exists()
    assert said(found["well"]) == str([str(folder.path), False])


def test_an_agent_that_hangs_holds_up_no_other(folder, monkeypatch):
    monkeypatch.setattr(inspector, "HEAD_START", 0)
    files = {"agent.py": PAYER, "hangs.py": "import time; time.sleep(600)"}
    folder.write(files, {"hangs": "./hangs.py:graph", "well": "./agent.py:graph"})
    found = inspector.reports_on([folder.agent("hangs"), folder.agent("well")])
    agent, report = next(found)
    found.close()
    assert (agent.graph, report.error) == ("well", "")
    monkeypatch.setattr(inspector, "LOAD_SECONDS", 0.2)
    assert "still loading" in reports(folder, "hangs")["hangs"].error


def test_an_env_file_adds_variables_but_overrides_nothing_of_the_deployments(folder, monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "real")
    monkeypatch.setenv("NACE_REVIEW_PUBLIC_URL", "https://review.example")
    lines = "\ufeffSHOP_KEY='a b'\r\n\r\nexport SHOP_REGION=file\r\nNACE_BASE_URL=x\r\n"
    lines += "SHOP_BOTH=${SHOP_KEY}:${NACE_REVIEW_PUBLIC_URL}\n"
    names = ["SHOP_KEY", "SHOP_REGION", "NACE_BASE_URL", "SHOP_BOTH"]
    folder.write({"agent.py": saying(f"[*map(os.getenv, {names})]"), ".env": lines}, env=".env")
    assert said(reports(folder)["a"]) == str(["a b", "real", None, "a b:"])
    assert "SHOP_KEY" not in os.environ


def test_a_project_has_its_own_environment_and_its_own_module_named_gate(folder):
    packages = make_environment(folder.path / ".venv", with_libraries=True)
    (packages / "only_here.py").write_text("word = 'mine'")
    source = "\n".join(
        [
            "import gate, only_here",
            "from langchain_core.tools import tool",
            "@tool(description=f'{gate.latch} {only_here.word}')",
            "def look(): pass",
            "def ask(text: str) -> str: return look.invoke({})",
        ]
    )
    folder.write({"agent.py": source, "gate.py": "latch = 1"}, {"a": "./agent.py:ask"})
    assert said(reports(folder)["a"]) == "1 mine"


def test_an_environment_without_langgraph_says_what_to_install(folder):
    make_environment(folder.path / "venv", with_libraries=False)
    folder.write({"agent.py": PAYER})
    error = reports(folder)["a"].error
    assert f"{folder.path}/venv, has no LangGraph" in error and 'pip install "langgraph>=' in error


def test_an_environment_with_another_langgraph_says_which_versions_fit(folder):
    packages = make_environment(folder.path / ".venv", with_libraries=True)
    next(packages.glob("langgraph-*.dist-info")).unlink()
    (packages / "langgraph-0.6.7.dist-info").mkdir()
    (packages / "langgraph-0.6.7.dist-info/METADATA").write_text("Name: langgraph\nVersion: 0.6.7")
    folder.write({"agent.py": PAYER})
    assert "has langgraph 0.6.7, which the gate can't patch" in reports(folder)["a"].error


def test_an_environment_from_another_machine_is_passed_over(folder):
    folder.write({"agent.py": saying("sys.prefix"), ".venv/pyvenv.cfg": "", ".venv/bin/pip": ""})
    (folder.path / ".venv/bin/python").symlink_to(folder.path / "gone")
    assert said(reports(folder)["a"]) == sys.prefix


def test_a_project_is_asked_for_the_versions_that_the_package_is():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    wanted = {f"{name}>={low},<{high}" for name, (low, high) in VERSIONS.items()}
    assert wanted <= set(project["dependencies"])


@pytest.mark.parametrize("address", ["", "https://openrouter.ai/api"])
def test_a_classifier_is_made_without_the_key_that_its_host_needs(folder, monkeypatch, address):
    monkeypatch.setenv("NACE_API_KEY", "only-for-these-tests")
    monkeypatch.setenv("NACE_BASE_URL", address)
    source = "from gate import NaceClassifier\n" + saying("NaceClassifier().api_key")
    folder.write({"agent.py": source})
    assert said(reports(folder)["a"]) == "None"


def test_a_request_to_drex_gets_its_key_from_the_server(folder, monkeypatch):
    ask = "NaceClassifier(questions={'q': Noul(instructions='So?')}).invoke('Hi').nouls['q'].noul"
    imports = "from gate import NaceClassifier\nfrom langchain_core.decisions import Noul\n"
    folder.write({"agent.py": imports + saying(f"[{ask}, {KEY!r} in str(os.environ)]")})
    with StandInDrex({"q": 0.25}, api_key=KEY) as drex:
        monkeypatch.setenv("NACE_API_KEY", KEY)
        monkeypatch.setenv("NACE_BASE_URL", drex.url)
        assert said(reports(folder)["a"]) == "[0.25, False]"
