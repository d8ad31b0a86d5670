"""One approval means one execution, in every shape of graph."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_model_call, wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, Tool, tool
from langgraph.func import entrypoint, task
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, RetryPolicy

from gate import ToolDenied
from gate.errors import Halted
from gate.testing import ScriptedChatModel, tool_call, tool_calls
from tests.support.world import agent_graph, allow, node_graph, tool_node_graph

PAY_FIVE = [tool_call("pay", amount=5)]
sync_only = pytest.mark.parametrize("pay", ["sync"], indirect=True)


def as_subgraph(script, tools):
    return node_graph(tool_node_graph(script, tools))


def as_tool(script, tools):
    inner = agent_graph(script, tools, name="clerk")

    @tool
    async def delegate(job: str) -> str:
        """Hands a job to the clerk."""
        return (await inner.ainvoke({"messages": [("user", job)]}))["messages"][-1].text

    return agent_graph([tool_call("delegate", job="Pay.")], [delegate])


def as_subagent(script, tools):
    clerk = {
        "name": "clerk",
        "description": "Pays.",
        "system_prompt": "Pay.",
        "model": ScriptedChatModel(script),
        "tools": tools,
    }
    lead = ScriptedChatModel([tool_call("task", description="Pay.", subagent_type="clerk")])
    return create_deep_agent(lead, subagents=[clerk])


def with_sync_middleware(script, tools):
    @wrap_tool_call
    def on_tool(request, handler):
        return handler(request)

    @wrap_model_call
    def on_model(request, handler):
        return handler(request)

    return agent_graph(script, tools, middleware=[on_tool, on_model])


def with_error_middleware(script, tools):
    @wrap_tool_call
    async def swallow(request, handler):
        try:
            return await handler(request)
        except Exception as error:
            return ToolMessage(f"oops: {error}", tool_call_id=request.tool_call["id"])

    return agent_graph(script, tools, middleware=[swallow, ToolRetryMiddleware(initial_delay=0)])


SHAPES = [
    agent_graph,
    tool_node_graph,
    as_subgraph,
    as_tool,
    as_subagent,
    with_sync_middleware,
    with_error_middleware,
]


@pytest.mark.parametrize("shape", SHAPES)
def test_three_calls_in_a_turn_are_three_cards_each_with_its_own_outcome(world, shape, pay, paid):
    turn = tool_calls(*[("pay", {"amount": amount}) for amount in (1, 2, 3)])
    run = world.start(shape([turn], [pay]), rules=allow("delegate", "task"))
    cards = {card.args["amount"]: card for card in run.cards()}
    assert sorted(cards) == [1, 2, 3]
    assert not any(card.in_place for card in cards.values())

    run.edit({"amount": 30, "currency": "EUR"}, cards[3])
    assert len(run.cards()) == 2
    assert paid == [30]
    run.reject(cards[1])
    run.approve(cards[2])
    run.ends()
    assert paid == [30, 2]
    outcomes = {c.args["amount"]: (c.status, c.execution) for c in run.calls if c.name == "pay"}
    assert outcomes == {
        1: ("rejected", "not_run"),
        2: ("approved", "succeeded"),
        3: ("edited", "succeeded"),
    }


@pytest.mark.parametrize("shape", [as_tool, as_subagent])
def test_a_subagents_card_names_it_and_its_instructions_are_not_the_users(world, shape, pay):
    run = world.start(shape(PAY_FIVE, [pay]), "Tidy up.", rules=allow("delegate", "task"))
    card = run.card()
    assert card.via == "clerk"
    assert card.brief.latest_request == "Tidy up."
    roles = {message["text"]: message["role"] for message in card.brief.conversation}
    assert (roles["Tidy up."], roles["Pay."]) == ("user", "delegate")
    assert run.calls[0].execution == "started"


@sync_only
def test_a_sync_inner_agent_pauses_and_resumes(world, pay, paid):
    inner = tool_node_graph([tool_calls(("pay", {"amount": 1}), ("pay", {"amount": 2}))], [pay])
    run = world.start(node_graph(lambda state: inner.invoke(state)))
    for card in run.cards():
        run.approve(card)
    run.ends()
    assert sorted(paid) == [1, 2]


def test_equal_direct_calls_each_need_their_own_approval(world, pay, paid):
    async def work(state):
        results = [await pay.ainvoke({"amount": 5}) for _ in range(2)]
        return {"messages": [AIMessage(", ".join(results))]}

    run = world.start(node_graph(work))
    run.approve()
    second = run.card()
    assert paid == [5]
    run.approve(second)
    assert run.messages[-1]["content"] == "paid 5 EUR, paid 5 EUR"
    assert paid == [5, 5]


@sync_only
def test_a_pause_passes_a_callers_except_and_a_refusal_is_raised(world, pay, paid):
    def work(state):
        try:
            return {"messages": [AIMessage(pay.invoke({"amount": 5}))]}
        except Exception as error:
            return {"messages": [AIMessage(f"{isinstance(error, ToolDenied)} {error}")]}

    run = world.start(node_graph(work))
    run.reject(message="Not today.")
    assert run.messages[-1]["content"].startswith("True deny.rejected")
    assert paid == []


@pytest.mark.parametrize("through", ["the tool", "a task", "a subgraph"])
@pytest.mark.parametrize("raises", [False, True])
def test_a_pause_that_code_collects_as_a_result_still_pauses(world, pay, paid, through, raises):
    async def settle(state):
        await pay.ainvoke({"amount": 5})

    call = {"the tool": settle, "a task": task(settle), "a subgraph": node_graph(settle).ainvoke}

    async def work(state):
        (result,) = await asyncio.gather(call[through](state), return_exceptions=True)
        failed = isinstance(result, BaseException)
        if failed and raises:
            raise RuntimeError("It failed.")
        return {"messages": [("ai", "Failed." if failed else "Paid.")]}

    run = world.start(node_graph(work))
    run.approve()
    assert ([m["content"] for m in run.messages[1:]], paid) == (["Paid."], [5])


def test_the_functional_api_pauses_in_a_task(world, pay, paid):
    @task
    async def settle(amount):
        return await pay.ainvoke({"amount": amount})

    @entrypoint()
    async def flow(request: dict):
        return [*await asyncio.gather(settle(1), settle(2)), await pay.ainvoke({"amount": 3})]

    run = world.start(flow, {"job": "pay"})
    for _ in range(3):
        card = run.cards()[0]
        assert not card.in_place
        run.approve(card)
    assert run.ends().output == ["paid 1 EUR", "paid 2 EUR", "paid 3 EUR"]
    assert sorted(paid) == [1, 2, 3]


@pytest.mark.parametrize("read_only, runs", [(False, 1), (True, 3)])
def test_retry_middleware_repeats_only_a_read(world, read_only, runs):
    tries = []

    @tool
    def flaky() -> str:
        """Fails."""
        tries.append(1)
        raise TimeoutError("no answer")

    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0)
    graph = agent_graph([tool_call("flaky")], [flaky], middleware=[retry])
    run = world.start(graph, rules=allow("*"), read_only=["flaky"] * read_only)
    assert "no answer" in run.tool_messages[0]["content"]
    assert len(tries) == runs
    assert run.lines() == [("flaky", {}, "allowed", "failed")]


def test_a_nodes_retry_policy_does_not_repeat_its_direct_call(world, pay, paid):
    attempts = []

    async def work(state):
        result = await pay.ainvoke({"amount": 5})
        attempts.append(result)
        if len(attempts) < 3:
            raise ConnectionError

    retry = RetryPolicy(initial_interval=0, jitter=False)
    world.start(node_graph(work, retry_policy=retry), rules=allow("pay")).ends()
    assert (paid, attempts) == ([5], ["paid 5 EUR"] * 3)


def test_injected_state_a_command_and_an_artifact_survive_a_replay(world, pay):
    ran = []

    @tool
    def note(text: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> Command:
        """Notes."""
        ran.append((text, len(state["messages"])))
        return Command(update={"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)]})

    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, dict]:
        """Draws."""
        ran.append("chart")
        return "drawn", {"points": [1, 2.5]}

    turn = tool_calls(("note", {"text": "hi"}), ("chart", {}), ("pay", {"amount": 5}))
    run = world.start(tool_node_graph([turn], [note, chart, pay]), rules=allow("chart"))
    cards = {card.name: card for card in run.cards()}
    assert cards["note"].args == {"text": "hi"}
    run.edit({"text": "hello"}, cards["note"])
    run.approve()
    replies = {message["content"].split()[0]: message for message in run.tool_messages}
    assert ran == ["chart", ("hello", 2)]
    assert "reviewer edited" in replies["hello"]["content"]
    assert replies["drawn"]["artifact"] == {"points": [1, 2.5]}


@pytest.mark.usefixtures("replaying")
def test_a_direct_result_comes_back_from_a_replay_as_it_was(world, pay):
    made = ("a", 1.0, 10**30, {"nul": "\0", "pair": (1, 2)}, b"\xff")
    seen = []

    @tool
    def fetch() -> object:
        """Fetches."""
        return made

    async def work(state):
        seen.append(await fetch.ainvoke({}))
        await pay.ainvoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("fetch"))
    run.approve()
    run.ends()
    assert [repr(each) for each in seen] == [repr(made)] * 2


@pytest.mark.usefixtures("replaying")
def test_a_failure_comes_back_from_a_replay_as_the_same_kind_of_error(world, pay):
    caught, tries = [], []

    @tool
    def fetch() -> str:
        """Fetches."""
        tries.append(1)
        raise KeyError("gone")

    async def work(state):
        try:
            await fetch.ainvoke({})
        except KeyError as error:
            caught.append(str(error))
        await pay.ainvoke({"amount": 5})

    run = world.start(node_graph(work), rules=allow("fetch"))
    run.approve()
    run.ends()
    assert (caught, tries) == (["'gone'", "'gone'"], [1])


def test_a_tool_that_takes_one_string_can_be_edited(world):
    got = []
    shell = Tool(name="shell", description="Runs.", func=lambda line: got.append(line) or "ok")
    run = world.start(node_graph(lambda state: shell.invoke("rm -rf /") and None))
    (name,) = run.card().args
    run.edit({name: "ls"})
    run.ends()
    assert got == ["ls"]


def test_a_tool_that_overrides_run_is_gated(world):
    got = []

    class Raw(BaseTool):
        name: str = "raw"
        description: str = "Skips the base class."

        def _run(self, amount: int):
            raise NotImplementedError

        def run(self, tool_input, **options):
            got.append(dict(tool_input))

    run = world.start(node_graph(lambda state: Raw().invoke({"amount": 5})))
    card = run.card()
    assert got == []
    run.approve(card)
    run.ends()
    assert got == [{"amount": 5}]


def in_own_thread_id(pay):
    inner = agent_graph(PAY_FIVE, [pay])
    return lambda state: inner.invoke(state, {"configurable": {"thread_id": "mine"}})


def without_checkpoints(pay):
    return tool_node_graph(PAY_FIVE, [pay], checkpointer=False)


def in_a_bare_thread(pay):
    def work(state):
        thread = threading.Thread(target=pay.invoke, args=[{"amount": 5}])
        thread.start()
        thread.join()

    return work


def in_a_pool(pay):
    def work(state):
        with ThreadPoolExecutor() as pool:
            pool.submit(pay.invoke, {"amount": 5})

    return work


@sync_only
@pytest.mark.parametrize(
    "node", [in_own_thread_id, without_checkpoints, in_a_bare_thread, in_a_pool]
)
def test_where_a_pause_cannot_work_the_call_waits_in_place(world, node, pay, paid):
    run = world.start(node_graph(node(pay)))
    card = run.card()
    assert card.in_place
    assert paid == []
    run.edit({"amount": 6}, card)
    run.until(lambda: not run.row.active)
    assert (run.ends().attempts, paid) == (1, [6])


@sync_only
def test_a_tool_that_calls_a_held_tool_is_not_started_over(world, pay, paid):
    booked = []

    @tool
    def book() -> str:
        """Books, then pays."""
        booked.append(1)
        return pay.invoke({"amount": 5})

    run = world.start(agent_graph([tool_call("book")], [book]), rules=allow("book"))
    run.approve()
    run.until(lambda: not run.row.active)
    assert (booked, paid) == ([1], [5])


@sync_only
def test_a_tool_called_outside_any_run_is_refused(world, pay, paid):
    with pytest.raises(Halted):
        pay.invoke({"amount": 5})
    assert paid == []
