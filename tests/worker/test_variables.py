"""What an agent keeps in variables of its own, which no checkpoint holds."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from langchain_core.tools import BaseTool, StructuredTool, tool

from gate.process.variables import Variables
from gate.testing import tool_call
from nace_review.worker import supervisor
from tests.support.programs import wait_for
from tests.support.world import agent_graph, allow
from tests.worker.test_staying_alive import kill_process, process_of

CART, LOG, SHOP = {"items": []}, [], SimpleNamespace(open=False)
account = None
this_module = sys.modules[__name__]
SHOPPING = [tool_call("pick", item="tea"), tool_call("buy")]


@pytest.fixture(autouse=True)
def watched(world, monkeypatch):
    load = world.load
    monkeypatch.setattr(world, "load", lambda **k: replace(load(**k), variables=Variables()))
    yield
    CART["items"], LOG[:], SHOP.open, this_module.account = [], [], False, None


@tool
def pick(item: str) -> None:
    """Puts an item in the cart."""
    CART["items"].append(item)


@tool
def buy() -> str:
    """Buys what is in the cart."""
    return f"bought {CART['items']}"


def test_a_process_that_holds_a_waiting_runs_variable_is_not_idle(world, monkeypatch):
    monkeypatch.setattr(supervisor, "IDLE_SECONDS", 0)
    run = world.start(agent_graph(SHOPPING, [pick, buy]), rules=allow("pick"))
    assert run.ends("waiting").alive == "the variable CART"
    kept = process_of(world, run.agent)
    other = world.start(agent_graph([], []))
    other.ends()
    wait_for(lambda: not process_of(world, other.agent), what="an idle process to end")
    assert not kept.retired
    run.approve()
    assert run.tool_messages[1]["content"] == "bought ['tea']"


def test_the_card_says_so_if_a_variable_is_lost_all_the_same(world):
    run = world.start(agent_graph(SHOPPING, [pick, buy]), rules=allow("pick"))
    first = run.card()
    run.until(lambda: run.row.alive)
    kill_process(world, run.agent)
    run.until(lambda: run.calls[-1].id != first.id)
    assert "lost the variable CART" in run.card().reason


def test_a_variable_counts_for_the_thread_that_changed_it_and_for_no_other(world):
    def script(messages):
        return {"Pick.": SHOPPING[0], "Buy.": SHOPPING[1]}.get(messages[-1].text, "Done.")

    first = world.start(agent_graph(script, [pick, buy]), "Pick.", rules=allow("pick"))
    first.ends()
    assert world.send(first.agent, "Buy.", first.thread_id).ends("waiting").alive
    assert not world.send(first.agent, "Buy.").ends("waiting").alive


def test_a_change_of_folder_counts_too(tmp_path, monkeypatch):
    changes = Variables().watch(agent_graph([], []), "thread")
    monkeypatch.chdir(tmp_path)
    assert changes() == ["its working folder"]


def rebinding():
    global account
    account = (account or 0) + 1


def in_an_object():
    SHOP.open = True


def through_its_module():
    this_module.CART["items"] += ["tea"]


def in_a_closure():
    seen = {}
    return lambda: seen.update(tea=1.5)


def only_a_log():
    LOG.append(len(CART))


class Shell:
    folder = "/"

    def enter(self):
        self.folder = "/build"


class Browser(BaseTool):
    name: str = "go"
    description: str = "Goes."
    _page: str = ""

    def _run(self):
        self._page = "cart"


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        (rebinding, ["the variable account"]),
        (in_an_object, ["the variable SHOP"]),
        (through_its_module, ["the variable CART"]),
        (in_a_closure(), ["the variable seen"]),
        (Shell().enter, ["its Shell"]),
        (Browser(), ["its Browser"]),
        (only_a_log, []),
    ],
)
def test_a_change_is_seen_wherever_a_tool_keeps_it(code, changed):
    is_tool = isinstance(code, BaseTool)
    made = code if is_tool else StructuredTool.from_function(code, name="go", description="Goes.")
    changes = Variables().watch(agent_graph([], [made]), "thread")
    assert changes() == []
    code._run() if is_tool else code()
    assert changes() == changed
