"""The tool gets what was shown, whatever its schema and its class."""

import enum
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, tool
from pydantic import AliasChoices, BaseModel, Field, field_validator, v1

from gate.testing import tool_call, tool_calls
from tests.support.world import agent_graph, allow, node_graph


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str = Field(validation_alias="town")
    street: str | None = None


class Aliased(BaseModel):
    sender: str = Field(alias="from")
    to: str = Field("nobody", validation_alias=AliasChoices("recipient", "to"))
    ref: UUID = Field(default_factory=uuid4, alias="Ref")
    note: str = ""


class Typed(BaseModel):
    speed: Speed = Speed.SLOW
    tags: set[str]
    body: bytes
    salt: bytes = Field(default_factory=lambda: uuid4().hex.encode())
    at: datetime = Field(default_factory=datetime.now)
    address: Address
    limit: int = None  # a default that its own type refuses
    note: str = ""


class Old(v1.BaseModel):
    sender: str = v1.Field(alias="from")
    note: str = ""


class Cents(BaseModel):
    amount: int
    note: str = ""

    @field_validator("amount")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


def keeper(schema):
    got = []
    body = lambda **values: got.append(values) or "sent"  # noqa: E731
    return StructuredTool(name="send", description="Sends.", args_schema=schema, func=body), got


def calling(world, made, args, **policy):
    return world.start(node_graph(lambda state: made.invoke(args) and None), **policy)


TYPED = {"tags": ["b", "a"], "body": "héllo", "address": {"town": "Oslo"}}


@pytest.mark.parametrize(
    "schema, args, change, expected",
    [
        (Aliased, {"from": "ana", "recipient": "bo"}, {}, {"sender": "ana", "to": "bo"}),
        (Aliased, {"from": "ana"}, {"sender": "cy", "to": "di"}, {"sender": "cy", "to": "di"}),
        (Old, {"from": "ana"}, {"note": "Hi"}, {"sender": "ana", "note": "Hi"}),
        (Typed, TYPED, {}, {"tags": {"a", "b"}, "limit": None}),
        (Typed, TYPED, {"body": "bye", "speed": "fast"}, {"body": b"bye", "speed": Speed.FAST}),
        ({"type": "object"}, {"n": "5", "x": 1.0}, {"n": "6"}, {"n": "6", "x": 1.0}),
    ],
)
def test_a_call_can_be_approved_or_edited_whatever_its_schema(
    world, schema, args, change, expected
):
    send, got = keeper(schema)
    run = world.start(agent_graph([tool_calls(("send", args))], [send]))
    shown = run.card().args
    run.edit(shown | change) if change else run.approve()
    assert run.tool_messages[0]["content"].startswith("sent")
    (values,) = got
    assert {name: values[name] for name in expected} == expected
    assert str(values.get("ref")) == str(shown.get("ref"))


def test_an_edit_leaves_unset_fields_of_a_nested_model_unset(world):
    send, got = keeper(Typed)
    run = calling(world, send, TYPED)
    shown = run.card().args
    run.edit(shown | {"address": shown["address"] | {"town": "Rome"}})
    run.ends()
    assert got[0]["address"].model_dump(exclude_unset=True) == {"city": "Rome"}


def test_rejecting_a_call_with_aliases_does_not_refuse_another(world):
    send, _ = keeper(Aliased)
    script = [tool_calls(("send", {"from": name})) for name in ("ana", "bo")]
    run = world.start(agent_graph(script, [send]))
    run.reject()
    assert run.card().args["sender"] == "bo"


def test_an_edit_keeps_the_types_beside_it_where_no_schema_restores_them(world):
    @tool
    def keep(rows: Any, pair: Any, by_id: Any, then: Any) -> str:
        """Keeps."""
        got.append((rows, pair, by_id))

    got, nan = [], float("nan")
    args = {"rows": [1, Decimal("1.10"), nan], "pair": (b"a", 1), "by_id": {7: b"\xff", 8: 1}}
    graph = node_graph(lambda state: keep.invoke(args | {"then": lambda: None}))
    run = world.start(graph)
    shown = run.card().args
    run.edit(
        shown | {"rows": shown["rows"][1:], "pair": ["a", 2], "by_id": shown["by_id"] | {"8": 2}}
    )
    run.ends()
    assert got == [([Decimal("1.10"), nan], (b"a", 2), {7: b"\xff", 8: 2})]


def test_the_defaults_of_a_tool_with_no_schema_are_shown(world):
    got = []

    class Remove(BaseTool):
        name: str = "remove"
        description: str = "Removes."

        def _run(self, path: str, recursive: bool = True):
            got.append((path, recursive))

    run = calling(world, Remove(), "/data")
    assert run.card().args == {"path": "/data", "recursive": True}
    run.edit({"path": "/data", "recursive": False})
    run.ends()
    assert got == [("/data", False)]


class Custom(BaseTool):
    name: str = "custom"
    description: str = "Does its own work."
    args_schema: Any = Cents
    then: Any

    def _run(self, **values):
        return self.then(values)


class OwnRun(Custom):
    def run(self, tool_input, **options):
        return self.then(tool_input)


class OwnInvoke(Custom):
    def invoke(self, input, config=None, **options):
        return self.then(input)


@pytest.mark.parametrize("kind", [OwnRun, OwnInvoke])
@pytest.mark.parametrize("given", [{"amount": "many"}, "all of it"])
def test_a_tool_that_does_its_own_parsing_is_gated_on_what_it_is_given(world, kind, given):
    got = []
    run = calling(world, kind(then=got.append), given)
    card = run.card()
    assert (card.args, got) == (given if isinstance(given, dict) else {"amount": given}, [])
    run.approve(card)
    run.ends()
    assert got == [given]


def test_a_tool_that_hands_its_input_to_another_does_not_carry_it_past_the_gate(world, pay, paid):
    class Wrapper(Custom):
        async def arun(self, tool_input, **options):
            return await pay.ainvoke(tool_input)

    async def work(state):
        await Wrapper(then=None).ainvoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("custom"))
    assert (run.approve().args, run.ends().status) == (
        {"amount": 5, "currency": "EUR"},
        "succeeded",
    )
    assert paid == [5]


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_a_runnable_made_into_a_tool_can_be_edited(world):
    got = []
    made = RunnableLambda(got.append).as_tool(name="send", arg_types={"amount": int})
    run = calling(world, made, {"amount": "5"})
    run.edit({"amount": 6})
    run.ends()
    assert got == [{"amount": 6}]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    "change, ran", [({"note": "Hi"}, [{"amount": 500, "note": "Hi"}]), ({"amount": 600}, [])]
)
def test_an_edit_at_the_graphs_own_step_is_not_parsed_into_another_amount(world, mode, change, ran):
    send, got = keeper(Cents)
    hitl = HumanInTheLoopMiddleware({"send": True}, interrupt_mode=mode)
    run = world.start(agent_graph([tool_call("send", amount=5)], [send], middleware=[hitl]))
    assert run.card().args["amount"] == 500
    run.edit(run.card().args | change)
    if not ran:
        assert (list(run.card().returned["faults"]), got) == (["args.amount"], [])
        run.approve()
    run.ends()
    assert (got, len(run.calls)) == (ran or [{"amount": 500, "note": ""}], 1)


def test_the_graphs_own_step_shows_defaults_beside_injected_and_fresh_values(world):
    got = []

    @tool
    def remove(
        days: int,
        runtime: ToolRuntime,
        recursive: bool = True,
        ref: UUID = Field(default_factory=uuid4),  # noqa: B008
    ) -> str:
        """Removes."""
        got.append((days, recursive))

    hitl = HumanInTheLoopMiddleware({"remove": True})
    run = world.start(agent_graph([tool_call("remove", days="3")], [remove], middleware=[hitl]))
    assert run.approve().args == {"days": 3, "recursive": True}
    run.ends()
    assert (got, len(run.calls)) == ([(3, True)], 1)
