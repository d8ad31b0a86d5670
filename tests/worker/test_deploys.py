"""A tool that changes while its call waits."""

import importlib
import sys
from itertools import count

import pytest

from gate.testing import tool_call
from tests.support.world import agent_graph

FILES = {
    "tools": '''
from langchain_core.tools import tool
from . import bank
from .bank import RATES

UNIT = "EUR"
paid = []

def unrelated():
    return 1

@tool
def refund(amount: int) -> str:
    """Refunds an order."""
    paid.append((bank.convert(amount) * RATES["EUR"], UNIT))
''',
    "bank": 'RATES = {"EUR": 1}\n\ndef convert(amount):\n    return amount\n',
    "__init__": "",
}
_releases = count()


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def deploy(old="", new=""):
        package = tmp_path / f"release{next(_releases)}"
        package.mkdir()
        for name, source in FILES.items():
            (package / f"{name}.py").write_text(source.replace(old, new) if old else source)
        importlib.invalidate_caches()
        tools = importlib.import_module(f"{package.name}.tools")
        return tools, agent_graph([tool_call("refund", amount=5)], [tools.refund])

    yield deploy
    for name in [name for name in sys.modules if name.startswith("release")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "old, new, part",
    [
        ('UNIT = "EUR"', 'UNIT = "USD"', "code"),
        ("], UNIT)", '], "USD")', "code"),
        ("return amount", "return amount * 100", "code"),
        ('{"EUR": 1}', '{"EUR": 2}', "code"),
        ("Refunds an order.", "Refunds an order, in dollars.", "description"),
    ],
)
def test_an_approval_does_not_cover_a_tool_that_changed(world, deploy, old, new, part):
    run = world.start(deploy()[1])
    first = run.card()
    tools, world.graphs[run.agent.id] = deploy(old, new)
    run.approve()
    card = run.card()
    assert (card.basis, card.follows_id, tools.paid) == ("tool_changed", first.id, [])
    assert part in card.reason and run.calls[0].status == "cancelled"
    run.approve()
    run.ends()
    assert len(tools.paid) == 1


@pytest.mark.parametrize("old, new", [("return 1", "return 2"), ("UNIT =", "# Why.\n\nUNIT =")])
def test_a_change_beside_the_tool_costs_no_second_card(world, deploy, old, new):
    run = world.start(deploy()[1])
    run.card()
    tools, world.graphs[run.agent.id] = deploy(old, new)
    run.approve()
    run.ends()
    assert tools.paid == [(5, "EUR")]


def test_a_tool_that_differs_on_every_load_still_gets_to_run(world, deploy):
    run = world.start(deploy()[1])
    for number in range(3):
        run.card()
        if number < 2:
            tools, world.graphs[run.agent.id] = deploy("an order", f"order {number}")
        assert run.approve().in_place == (number == 2)
    run.ends()
    assert tools.paid == [(5, "EUR")]
