"""`run` around other frameworks, and around one process with many users."""

import json

import pytest

from tests.client.conftest import PROGRAMS, node_path
from tests.support.programs import wait_for


def decide(rita, kind, **more):
    (card,) = rita.held()
    explained = rita.get(f"calls/{card['id']}/explanation").json()
    rita.post(f"calls/{card['id']}/decision", json={"type": kind, **more}).raise_for_status()
    return explained


@pytest.mark.parametrize("framework", ["langgraph", "openai", "pydantic", "node"])
def test_a_rejection_holds_for_its_own_thread_until_the_next_request(run, rita, framework):
    command = ["python", PROGRAMS / "users.py", framework]
    if framework == "node":
        command = [node_path(), PROGRAMS / "users.mjs"]
    program = run(*command, "ann:Pay Bob", "cy:Pay Bob", "ann:Pay Bob", "ann:Do pay him")
    cards = [decide(rita, kind) for kind in ("reject", "approve", "approve")]
    done = program.result()
    assert done.stdout.split() == ["deny.rejected", "Paid.", "deny.rejected", "Paid."], done.stderr
    assert [card["request"] for card in cards] == ["Pay Bob", "Pay Bob", "Do pay him"]
    assert len({card["run"] for card in cards}) == 3


@pytest.mark.parametrize("framework", ["langgraph", "node"])
def test_a_threads_standing_approval_does_not_outlast_its_process(run, rita, framework):
    command = ["python", PROGRAMS / "users.py", framework]
    if framework == "node":
        command = [node_path(), PROGRAMS / "users.mjs"]
    program = run(*command, "1:Pay Bob", "1:Pay him again")
    decide(rita, "approve", standing={"for": "thread"})
    assert program.result().stdout.split() == ["Paid."] * 2
    program = run(*command, "1:Pay Bob")
    decide(rita, "reject")
    assert program.result().stdout.split() == ["deny.rejected"]


def test_the_shell_patches_custom_tools_and_subagents_of_openais_sdk_are_gated(run, rita):
    program = run("python", PROGRAMS / "openai_coder.py")
    cards = [decide(rita, "edit", args={"commands": ["rm y"]})]
    cards += [decide(rita, kind) for kind in ("reject", "reject", "approve", "approve")]
    done = program.result()
    result = json.loads(done.stdout)
    assert result["done"] == [["rm y"], "eve"], done.stderr
    assert all("deny.rejected" in told for told in result["told"][1:3])
    assert [card["name"] for card in cards] == ["shell", "apply_patch", "query", "clerk", "pay"]
    assert {(card["request"], card["run"]) for card in cards} == {("Tidy up.", cards[0]["run"])}


def test_a_handoff_that_runs_the_programs_code_is_gated(run, rita):
    program = run("python", PROGRAMS / "openai_desk.py")
    cards = [decide(rita, "reject"), decide(rita, "edit", args={"to": "cy"})]
    done = program.result()
    assert done.stdout.strip() == '[["cy"], "deny.rejected", "clerk"]', done.stderr
    assert [(card["name"], card["request"]) for card in cards] == [
        ("transfer_to_till", "Pay Cy.")
    ] * 2


def test_a_realtime_handoff_is_gated_and_each_session_is_a_thread(run, rita):
    program = run("python", PROGRAMS / "openai_voice.py")
    cards = [decide(rita, "reject"), decide(rita, "edit", args={"to": "cy"})]
    cards += [decide(rita, "approve")]
    done = program.result()
    told = ["deny.rejected", *['{"assistant"'] * 3]
    assert done.stdout.strip() == json.dumps([["cy", "eve"], told]), done.stderr
    assert {(card["name"], card["request"]) for card in cards} == {("transfer_to_till", "Pay Cy.")}
    assert cards[0]["run"] == cards[1]["run"] != cards[2]["run"]


def test_an_openai_chat_with_no_session_is_one_thread_and_direct_calls_are_gated(run, rita):
    program = run("python", PROGRAMS / "openai_chat.py")
    # The second request of each chat needs no card, and the first of the next chat does.
    standing = {"for": "thread"}
    cards = [decide(rita, "approve", standing=standing) for _ in range(3)]
    cards += [decide(rita, "reject"), decide(rita, "edit", args={"to": "cy"})]
    done = program.result()
    assert [card["args"]["to"] for card in cards] == ["list", "response", "group", "eve", "bo"]
    assert done.stdout.startswith("deny.rejected") and "\nPaid cy." in done.stdout, done.stderr


def test_the_function_of_a_text_output_is_gated(run, rita):
    program = run("python", PROGRAMS / "pydantic_text.py")
    cards = [decide(rita, "reject"), decide(rita, "edit", args={"text": "edited"})]
    cards += [decide(rita, "approve")]
    done = program.result()
    assert done.stdout.strip() == '["edited", "streamed"]', done.stderr
    assert [(card["name"], card["args"]["text"]) for card in cards] == [
        ("post", text) for text in ("first", "second", "streamed")
    ]


def test_pydantic_ais_output_functions_and_external_tools_are_gated(run, rita):
    program, cards = run("python", PROGRAMS / "pydantic_desk.py"), []
    for _ in range(2):
        cards += [decide(rita, "reject")]
        cards += [decide(rita, "edit", args={"to": name}) for name in ("cy", "di")]
    assert decide(rita, "approve")["name"] == "choose"
    done = program.result()
    assert done.stdout.strip() == '["cy", "di", "cy", "di", "al"]', done.stderr
    assert [card["name"] for card in cards] == ["pay"] * 3 + ["wire"] * 3
    assert [card["request"] for card in cards] == ["Pay Cy.", "Pay Cy.", "Pay Di."] * 2


def test_a_threads_run_rests_between_calls_and_keeps_its_rejection(run, rita, stack, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, runpy, sys, time\n"
        "sys.argv[1:] = ['pydantic', 'dee:Pay Bob']\n"
        f"turn = runpy.run_path({str(PROGRAMS / 'users.py')!r})['with_pydantic']\n"
        "while not os.path.exists('go'): time.sleep(0.05)\n"
        "print(turn('dee', 'Pay Bob').partition(':')[0])\n"
    )
    program = run("python", "slow.py")
    query = "SELECT status FROM runs_run WHERE id = %s", decide(rita, "reject")["run"]
    wait_for(lambda: stack.sql(*query) == [("succeeded",)], timeout=60)
    (tmp_path / "go").touch()
    assert program.result().stdout.split() == ["deny.rejected"] * 2


@pytest.mark.parametrize(
    "code",
    [
        "import crewai",
        "import subprocess; subprocess.run(['python', '-c', 'import crewai']); raise SystemExit",
        "import agents; agents.HostedMCPTool({})",
        "import agents; agents.ShellTool(environment={'type': 'container_auto', 'network_policy': "
        "{'type': 'allowlist', 'allowed_domains': ['example.test']}})",
    ],
)
def test_what_cannot_be_gated_ends_the_program_with_78(run, tmp_path, code):
    (tmp_path / "crewai.py").touch()
    done = run("python", "-c", f"{code}; print('went on')").result()
    assert (done.returncode, done.stdout) == (78, "")
    assert "can't be gated" in done.stderr


@pytest.mark.parametrize("ending", ["mjs", "cjs"])
def test_a_node_framework_that_cannot_be_gated_ends_the_program(run, node, tmp_path, ending):
    package = tmp_path / "node_modules/@openai/agents"
    package.mkdir(parents=True)
    (package / f"index.{ending}").touch()
    (tmp_path / "a.mjs").write_text(f'import "@openai/agents/index.{ending}"; console.log("on")')
    done = run(node, "a.mjs").result()
    assert (done.returncode, done.stdout) == (78, "")


@pytest.mark.parametrize("file", ["agents/__init__.py", "agents/own.py"])
def test_a_program_may_have_its_own_package_named_agents(run, tmp_path, file):
    (tmp_path / "agents").mkdir()
    (tmp_path / file).touch()
    assert run("python", "-c", "import agents").result().returncode == 0
