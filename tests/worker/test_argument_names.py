"""A tool's function gets what the row shows, whatever its arguments are called."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import pytest
from fastmcp import Client, FastMCP
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import create_model

from gate import NaceAutoModeMiddleware, Policy
from gate.drex.classifier import NaceClassifier
from gate.testing import ScriptedChatModel, tool_calls
from tests.support.world import agent_graph, allow, node_graph

NAMES = """config callbacks runtime run_manager self args kwargs tool_call_id func input name type
id state store tags metadata verbose executor_or_config tool_input amount""".split()  # noqa: SIM905
VALUES = [(str, "a"), (int, 7), (list[str], ["x"]), (dict[str, Any], {"deep": {"n": [1]}})]


def generated(seed):
    """A tool, a call of it, and the list to which its function adds what it got."""
    chance, got = random.Random(seed), []
    fields = {name: chance.choice(VALUES) for name in chance.sample(NAMES, chance.randint(1, 6))}
    args = {name: value for name, (_, value) in fields.items()}
    schema = create_model("Send", **{name: kind for name, (kind, _) in fields.items()})
    schema = schema.model_json_schema() if chance.random() < 0.4 else schema

    def body(**values):
        got.append(values)

    async def awaitable(**values):
        body(**values)

    class Own(BaseTool):
        def _run(tool, /, **values):
            body(**values)

    how = chance.choice([{"func": body}, {"coroutine": awaitable}, {}])
    kind = StructuredTool if how else Own
    return kind(name=f"send{seed}", description="Sends.", args_schema=schema, **how), args, got


def one_turn(cases, **options):
    script = [tool_calls(*((made.name, args) for made, args, _ in cases))]
    return agent_graph(script, [made for made, _, _ in cases], **options)


def test_for_any_schema_and_names_the_function_gets_what_the_row_shows(world):
    cases = [generated(seed) for seed in range(120)]
    run = world.start(one_turn(cases), rules=allow("*"))
    run.ends()
    rows = {call.name: call.args for call in run.calls}
    for made, args, got in cases:
        assert got == [rows[made.name]] == [args], made


def test_so_it_does_for_cards_of_the_graphs_own_step(world):
    cases = [generated(seed) for seed in range(30)]
    hitl = HumanInTheLoopMiddleware({made.name: True for made, _, _ in cases})
    run = world.start(one_turn(cases, middleware=[hitl]))
    cards = {card.name: run.approve(card).args for card in run.cards()}
    run.ends()
    assert len(run.calls) == len(cases)
    for made, args, got in cases:
        assert got == [cards[made.name]] == [args], made


def test_so_it_does_under_the_librarys_middleware(drex, monkeypatch):
    monkeypatch.setattr("gate.langchain.hook.tools._default", None)
    cases = [generated(seed) for seed in range(120)]
    policy = Policy(rules=allow("*"))
    middleware = NaceAutoModeMiddleware(classifier=NaceClassifier(base_url=drex.url), policy=policy)
    asyncio.run(one_turn(cases, middleware=[middleware]).ainvoke({"messages": "Go."}))
    for made, args, got in cases:
        assert got == [args], made


def test_a_functions_own_parameters_get_the_edited_values(world):
    @tool
    def deploy(config: dict, callbacks: list[str], runtime: str, run: RunnableConfig) -> str:
        """Deploys."""
        got.append((config, callbacks, runtime, "configurable" in run))

    got, args = [], {"config": {"a": 1}, "callbacks": ["x"], "runtime": "node"}
    run = world.start(agent_graph([tool_calls(("deploy", args))], [deploy]))
    assert run.card().args == args
    run.edit({"config": {"a": 2}, "callbacks": ["y"], "runtime": "deno"})
    run.ends()
    assert got == [({"a": 2}, ["y"], "deno", True)]


@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_an_mcp_server_gets_an_argument_named_config(world):
    from langchain.mcp.tools import as_langchain_tool

    server, got = FastMCP("ops"), []

    @server.tool
    def deploy(config: dict | None = None, run_manager: str = "") -> str:
        got.append({"config": config, "run_manager": run_manager})
        return "Deployed."

    async def work(state):
        async with Client(server) as client:
            (listed,) = await client.list_tools()
            await (await as_langchain_tool(listed, client)).ainvoke(args)

    args = {"config": {"dry_run": True}, "run_manager": "ana"}
    run = world.start(node_graph(work), rules=allow("deploy"))
    run.ends()
    assert got == [run.calls[0].args] == [args]


def test_a_value_that_the_node_changes_while_its_call_waits_is_not_what_runs(world):
    @tool
    def wire(order: dict) -> str:
        """Wires."""
        got.append(order["to"]["account"])

    def work(state):
        order = {"to": {}}
        with ThreadPoolExecutor() as pool:
            for number, account in enumerate("AB", 1):
                order["to"]["account"] = account
                pool.submit(wire.invoke, {"order": order})
                while not (runs and len(runs[0].calls) == number):
                    pass
            order["to"]["account"] = "C"

    got, runs = [], []
    runs.append(run := world.start(node_graph(work)))
    run.until(lambda: len(run.calls) == 2)
    assert [run.approve(card).args["order"]["to"]["account"] for card in run.calls] == ["A", "B"]
    run.until(lambda: not run.row.active)
    assert sorted(got) == ["A", "B"]


def looping(world, args, call, one_node):
    """A hand-written loop, in which `call(tool, tool_call)` makes the model's call."""
    got, model = [], ScriptedChatModel([tool_calls(("read", args))])

    @tool
    def read(path: str, user: Annotated[str, InjectedToolArg] = "nobody") -> str:
        """Reads."""
        got.append(user)

    def ask(state):
        return {"messages": [model.invoke(state["messages"])]}

    def act(state):
        call(read, (ask(state) if one_node else state)["messages"][-1].tool_calls[0])

    steps = [act] if one_node else [ask, act]
    builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, steps[0].__name__)
    return world.start(builder.compile()), got


@pytest.mark.parametrize("one_node", [False, True])
@pytest.mark.parametrize("call", [lambda t, c: t.invoke(c), lambda t, c: t.invoke(c["args"])])
@pytest.mark.parametrize(
    "decided, expected", [({"user": "root"}, "root"), ({"user": "ana"}, "ana"), ({}, None)]
)
def test_an_injected_argument_that_the_model_wrote_is_shown(
    world, call, one_node, decided, expected
):
    run, got = looping(world, {"path": "/etc", "user": "root"}, call, one_node)
    assert run.card().args == {"path": "/etc", "user": "root"}
    run.edit({"path": "/tmp", **decided})
    run.ends()
    assert got == [expected or "nobody"]


@pytest.mark.parametrize("one_node", [False, True])
@pytest.mark.parametrize("wrote", [{}, {"user": "root"}])
def test_one_that_the_code_injected_is_not(world, wrote, one_node):
    def call(read, made):
        made["args"]["user"] = "ana"
        read.invoke(made)

    run, got = looping(world, {"path": "/etc", **wrote}, call, one_node)
    assert run.approve().args == {"path": "/etc"}
    run.ends()
    assert got == ["ana"]
