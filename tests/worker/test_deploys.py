"""A tool that changes while its call waits."""

import importlib
import sys
from itertools import count

import pytest

from gate.process.loading.versions import watch_tools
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
    watch_tools()

    def deploy(old="", new="", files=FILES):
        package = tmp_path / f"release{next(_releases)}"
        package.mkdir()
        for name, source in files.items():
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


MAKERS = """
from langchain_core.tools import BaseTool, StructuredTool, tool
paid, SETTINGS = [], {}

class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refunds."
    unit: str
    def _run(self, amount: int): paid.append(self.unit)

def make(unit):
    def refund(amount: int):
        "Refunds."
        paid.append(SETTINGS.get("unit", unit))
    return refund
"""
BODY = '@tool\ndef refund(amount: int):\n    "Refunds."\n    '


@pytest.mark.parametrize("old, new", [("EUR", "USD"), ("beside", "other")])
@pytest.mark.parametrize(
    "made",
    [
        'refund = Refund(unit="EUR")',
        'UNIT = "EUR"\nrefund = tool(make(UNIT))',
        'refund = StructuredTool.from_function(makers.make("EUR"))',
        'class Shop:\n    UNIT = "EUR"\nrefund = Refund(unit=Shop.UNIT)',
        'def build(unit):\n    own = unit\n    return Refund(unit=own)\nrefund = build("EUR")',
        'makers.SETTINGS.update(unit="EUR")\nrefund = tool(make(""))',
        f"from .units import *\n{BODY}paid.append(unit())",
        f"{BODY}from .units import unit\n    paid.append(unit())",
    ],
)
def test_a_tools_settings_count_wherever_they_are_made(world, deploy, made, old, new):
    head = "from . import makers\nfrom .makers import *\n"
    files = {
        "tools": f'{head}{made}\nsecond = Refund(name="second", unit="beside")',
        "units": 'def unit():\n    return "EUR"\nNOTE = "beside"',
        "makers": MAKERS,
        "__init__": "",
    }
    run = world.start(deploy(files=files)[1])
    run.card()
    tools, world.graphs[run.agent.id] = deploy(old, new, files)
    run.approve()
    run.rests()
    assert (tools.paid, len(run.calls)) == (([], 2) if old == "EUR" else (["EUR"], 1))
