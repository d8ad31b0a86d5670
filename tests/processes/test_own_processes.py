"""Agents in real processes, behind a real server: what a pause keeps, and what a fault touches."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from tests.agents.runs import Runs
from tests.support.programs import wait_for
from tests.support.stack import COMMAND, Stack

POLICIES = """
agents:
  desk: {rules: [{tool: settle, action: allow}]}
  browser: {rules: [{tool: navigate, action: allow}]}
  unruly: {read_only: [misbehave, where], rules: [{tool: "*", action: allow}]}
  calm: {rules: [{tool: where, action: allow}]}
"""
PROJECT = Path(__file__).parent / "project"


class Desk(Runs):
    work: Path

    def do(self, agent, *steps):
        return self.start(agent, json.dumps(steps))

    def card(self, run, **known):
        def shown():
            status = self.developer.get(f"/api/v1/runs/{run}").json()["status"]
            cards = self.calls(run, status="pending") if status == "waiting" else []
            return next((card for card in cards if known.items() <= card.items()), None)

        return wait_for(shown, timeout=60, what="a card")

    def decide(self, card, kind="approve"):
        path = f"/api/v1/calls/{card['id']}/decision"
        return self.reviewer.post(path, json={"type": kind}).status_code

    def results(self, run):
        messages = self.output(run)["messages"]
        return [json.dumps(each["content"]) for each in messages if each["type"] == "tool"]

    def effects(self):
        return (self.work / "effects").read_text().splitlines()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, work = tmp_path_factory.mktemp("processes"), tmp_path_factory.mktemp("work")
    limits = {"NACE_REVIEW_BLOCKED_LOOP_SECONDS": 6, "NACE_REVIEW_AGENT_MEMORY_MB": 400}
    with Stack(folder, agents_dir=PROJECT, env={"WORK": work, **limits}) as stack:
        (folder / "policies.yaml").write_text(POLICIES)
        stack.run("policy", "apply", folder / "policies.yaml")
        desk = Desk(stack)
        desk.work = work
        yield desk


@pytest.fixture
def desk(server):
    (server.work / "effects").write_text("")
    (server.work / "build").mkdir(exist_ok=True)
    for name in ("notes.txt", "build/log.txt"):
        (server.work / name).touch()
    return server


def texts(desk):
    return {str(path.relative_to(desk.work)) for path in desk.work.rglob("*.txt")}


def line(command):
    return "shell", {"command": command}


def runs(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


def test_a_shell_keeps_its_folder_across_approvals(desk):
    desk.output(desk.do("shell", line("cd build"), line("rm -f *.txt")))
    assert texts(desk) == {"notes.txt"}


@pytest.mark.parametrize("kind", ["approve", "reject"])
def test_a_call_whose_shell_was_lost_gets_a_new_card_and_the_model_is_told(desk, kind):
    run = desk.do("shell", line("cd build; echo $PPID > ../pid"), line("rm -f *.txt"))
    desk.decide(desk.card(run))
    old = desk.card(run, args={"command": "rm -f *.txt", "restart": None})
    os.kill(int((desk.work / "pid").read_text()), signal.SIGKILL)
    new = desk.card(run, basis="lost")
    assert "lost its shell" in new["reason"]
    assert (desk.decide(old), len(texts(desk))) == (409, 2)
    desk.decide(new, kind)
    assert "lost its shell" in desk.results(run)[1]
    assert len(texts(desk)) == (1 if kind == "approve" else 2)


def test_an_mcp_session_keeps_its_page_across_an_approval(desk):
    run = desk.do("browser", ("navigate", {"url": "/cart"}), ("click", {"button": "Buy"}))
    assert "clicked Buy on /cart" in desk.results(run)[1]


def test_a_tool_that_runs_a_subagent_does_its_own_work_once(desk):
    desk.output(desk.do("desk", ("settle", {"amounts": [1, 2]})))
    assert desk.effects() == ["ticket", "paid 1", "paid 2"]


def test_an_agents_shell_can_make_no_token(desk):
    command = shlex.join([*COMMAND, "tokens", "create", "--user", "rita"])
    lines = [f"NACE_REVIEW_DATA_DIR={desk.stack.data_dir} {command}", "env"]
    before = desk.stack.sql("SELECT count(*) FROM accounts_token")
    made, variables = desk.results(desk.do("unruly", *(("sh", {"line": each}) for each in lines)))
    assert not made.startswith('"0 ')
    assert "NACE_REVIEW_DATA_DIR" not in variables
    assert desk.stack.sql("SELECT count(*) FROM accounts_token") == before


@pytest.mark.parametrize(
    "how, error",
    [
        ("exit", "exited with status 3. That happened each time"),
        ("segfault", "was killed by SIGSEGV"),
        ("regex", "blocked the event loop"),
        ("memory", "used more than 400 MB"),
    ],
)
def test_a_run_that_ends_or_stalls_its_process_fails_alone(desk, how, error):
    other = desk.do("calm", ("where", {}), ("sh", {"line": "true"}), ("where", {}))
    desk.card(other)
    run = desk.do("unruly", ("misbehave", {"how": how}))
    wait_for(desk.effects)
    before, _, after = desk.results(other)
    assert before == after
    assert error in desk.finish(run)["error"]
    assert desk.results(desk.do("unruly", ("where", {})))


def test_a_change_of_folder_is_no_other_agents(desk):
    desk.output(desk.do("unruly", ("misbehave", {"how": "chdir"})))
    assert str(PROJECT) in desk.results(desk.do("calm", ("where", {})))[0]


def test_a_cancelled_run_leaves_no_programs(desk):
    pids = desk.work / "pids"
    command = f"setsid sleep 600 >/dev/null 2>&1 & echo $! $$ > {pids}; exec sleep 600"
    run = desk.do("unruly", ("sh", {"line": command}))
    started = wait_for(lambda: pids.exists() and pids.read_text().split())
    assert all(map(runs, started))
    desk.developer.post(f"/api/v1/runs/{run}/cancel").raise_for_status()
    wait_for(lambda: not any(map(runs, started)), what="its programs to end")


def test_a_tool_in_a_process_pool_is_refused(desk):
    (result,) = desk.results(desk.do("unruly", ("misbehave", {"how": "pool"})))
    assert "pay was not run" in result
    assert desk.effects() == ["pool"]


def test_of_a_result_over_the_limit_the_model_gets_the_ends(desk):
    (result,) = desk.results(desk.do("unruly", ("misbehave", {"how": "flood"})))
    assert "result of 38 MB is over 32 MB" in result
    assert len(result) < 30_000
