"""Proves at start-up that tool calls still pass through the hook."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langsmith import tracing_context

from gate.call import Call
from gate.errors import HookError, ToolDenied
from gate.gate import Gate
from gate.graphs import HAS_LANGGRAPH
from gate.ledger import Entry, Execution, Ledger, Status
from gate.modes import Mode
from gate.scene import Scene


class _HoldsEverything:
    def __init__(self) -> None:
        self.seen: list[tuple[Any, int]] = []

    async def open(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        self.seen.append((call.args, len(scene)))
        return Entry(call.key, call.key, Status.PENDING, Execution.NOT_RUN, call.args)

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        return replace(entry, status=Status.REJECTED)


def self_test() -> None:
    """Raises HookError unless a held call pauses its graph without running, sync and async."""
    try:
        with ThreadPoolExecutor(1) as thread:  # the caller may be on an event loop
            thread.submit(_try_each_way).result()
    except Exception as error:
        raise HookError(
            f"Tool calls do not pass through the gate ({error}). Install the versions of "
            "langchain-core and langgraph that this release names."
        ) from error


@tracing_context(enabled=False)  # the probe is no part of anyone's traces
def _try_each_way() -> None:
    ran: list[int] = []

    def blocking(amount: int) -> None:
        ran.append(amount)

    async def awaitable(amount: int) -> None:
        ran.append(amount)

    probe = StructuredTool.from_function(blocking, awaitable, "probe", "Must not run.")
    (_try_in_a_graph if HAS_LANGGRAPH else _try_directly)(probe, ran)


def _try_directly(probe: StructuredTool, ran: list[int]) -> None:
    ledger = _HoldsEverything()
    with Gate(cast(Ledger, ledger)).applied():
        with suppress(ToolDenied):
            probe.invoke({"amount": "5"})
        with suppress(ToolDenied):
            asyncio.run(probe.ainvoke({"amount": "5"}))
    if ran or ledger.seen != [({"amount": 5}, 0)] * 2:
        raise HookError("a refused call ran, or was not seen with its arguments")


def _try_in_a_graph(probe: StructuredTool, ran: list[int]) -> None:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    builder = StateGraph(MessagesState).add_node("tools", ToolNode([probe]))
    graph: Any = builder.add_edge(START, "tools").compile(InMemorySaver())
    for way in ("sync", "async"):
        turn = AIMessage("", tool_calls=[{"id": "1", "name": "probe", "args": {"amount": "5"}}])
        request = {"messages": [turn]}, {"configurable": {"thread_id": way}}
        ledger = _HoldsEverything()
        gate = Gate(cast(Ledger, ledger), resumable=lambda thread_id, namespace: True)
        with gate.applied():
            state = (
                graph.invoke(*request) if way == "sync" else asyncio.run(graph.ainvoke(*request))
            )
        if ran:
            raise HookError(f"a held {way} call ran")
        if ledger.seen != [({"amount": 5}, 1)]:
            raise HookError(f"a {way} call was not seen with its arguments and messages")
        if [interrupt.id for interrupt in state.get("__interrupt__", ())] != list(gate.held):
            raise HookError(f"a held {way} call did not pause its graph")
