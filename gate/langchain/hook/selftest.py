"""Proves at start-up that tool calls still pass through the hook, and that pauses resume."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any, cast

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langsmith import tracing_context
from pydantic import Field, create_model

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, RunLedger, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.errors import HookError, ToolDenied
from gate.langchain.gate import Gate
from gate.langchain.graphs import HAS_LANGGRAPH

Invoke = Callable[..., Any]


class _Ledger:
    """Holds every new call. One that waits in place is rejected."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.seen: list[tuple[Any, int]] = []

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        if call.key not in self.entries:
            self.seen.append((call.args["amount"], sum(m.role != "tool" for m in scene)))
            held = Entry(call.key, call.key, Status.PENDING, Execution.NOT_RUN, call.args)
            self.entries[call.key] = held
        return self.entries[call.key]

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        return replace(entry, status=Status.REJECTED)

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        return replace(entry, execution=Execution.STARTED)

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        self.entries[entry.key] = replace(entry, execution=outcome.execution)
        self.outcomes[entry.key] = outcome

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        return self.outcomes[entry.key]

    def approve_all(self) -> None:
        for key, entry in self.entries.items():
            self.entries[key] = replace(entry, status=Status.APPROVED)


@contextmanager
def _under(ledger: _Ledger) -> Iterator[None]:
    gate = Gate(cast(RunLedger, ledger), resumable=lambda thread_id, namespace: not namespace)
    try:
        with gate.applied():
            yield
    finally:
        gate.closed = True


def self_test() -> None:
    """Raises HookError unless a held call waits, and runs once when approved, sync and async."""
    try:
        with ThreadPoolExecutor(1) as thread:  # the caller may be on an event loop
            thread.submit(_try_each_way).result()
    except Exception as error:
        cause = error if isinstance(error, HookError) else repr(error)
        raise HookError(
            f"Tool calls do not pass through the gate ({cause}). Install the versions of "
            "langchain-core and langgraph that this release names."
        ) from error


@tracing_context(enabled=False)  # the probe is no part of anyone's traces
def _try_each_way() -> None:
    def blocking(runnable: Any, *args: Any, **options: Any) -> Any:
        return runnable.invoke(*args, **options)

    def awaited(runnable: Any, *args: Any, **options: Any) -> Any:
        return asyncio.run(runnable.ainvoke(*args, **options))

    for invoke in (blocking, awaited):
        _try_directly(invoke)
        if HAS_LANGGRAPH:
            _try_in_a_graph(invoke)


def _require(holds: object, failure: str) -> None:
    if not holds:
        raise HookError(failure)


def _probe(body: Callable[..., None], fill: Callable[[], str]) -> StructuredTool:
    """A tool whose parse coerces `amount`, and makes up a `config` with `fill`."""

    async def awaitable(**values: Any) -> None:
        body(**values)

    schema = create_model("Probe", amount=int, config=(str, Field(default_factory=fill)))
    return StructuredTool(name="probe", args_schema=schema, func=body, coroutine=awaitable)


def _try_directly(invoke: Invoke) -> None:
    """Each parse gives another `config`, which is also a name that LangChain uses itself."""
    ran: list[dict[str, Any]] = []
    ledger, numbers = _Ledger(), count()
    probe = _probe(lambda **values: ran.append(values), lambda: str(next(numbers)))
    with _under(ledger), suppress(ToolDenied):
        invoke(probe, {"amount": "5"})
    _require(not ran and ledger.seen == [(5, 0)], "a refused call ran, or was not seen")
    ledger.approve_all()
    with _under(ledger):
        invoke(probe, {"amount": "5"})
    shown = [entry.args for entry in ledger.entries.values()]
    _require(ran == shown, "a tool did not get the arguments that were shown")


def _try_in_a_graph(invoke: Invoke) -> None:
    """Two calls share a task. Each is held, approved, and then asks a question of its own."""
    from langgraph.types import Command, interrupt

    answers: list[tuple[int, Any]] = []
    probe = _probe(lambda amount, config: answers.append((amount, interrupt(amount))), str)
    graph, ledger = _graph_of(probe), _Ledger()

    def advance(sent: Any) -> dict[str, Any]:
        with _under(ledger):
            state = invoke(graph, sent, {"configurable": {"thread_id": "1"}}, durability="sync")
        return {each.id: each.value for each in state.get("__interrupt__", ())}

    calls = [{"id": amount, "name": "probe", "args": {"amount": amount}} for amount in "12"]
    held = advance({"messages": [AIMessage("", tool_calls=calls)]})
    _require(held and held.keys() <= ledger.entries.keys(), "a held call did not pause its graph")
    _require(not answers, "a held call ran")
    asked = held
    for _ in range(6):  # a sync ToolNode may pause before it comes to its second call
        ledger.approve_all()
        asked = asked and advance(Command(resume=asked))  # each answer repeats its question
    _require(sorted(ledger.seen) == [(1, 1), (2, 1)], "a call was not seen with its messages")
    _require(not asked and sorted(answers) == [(1, 1), (2, 2)], "a tool did not get its answer")


def _graph_of(probe: StructuredTool) -> Any:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Send

    def send_calls(state: Any) -> Any:
        return Send("tools", state["messages"][-1].tool_calls)  # so messages are in no input

    inner = StateGraph(MessagesState).add_node("check", _check_task).add_edge(START, "check")
    builder = StateGraph(MessagesState).add_node("inner", inner.compile(checkpointer=False))
    builder.add_node("tools", ToolNode([probe])).add_edge(START, "inner")
    return builder.add_conditional_edges("inner", send_calls).compile(InMemorySaver())


def _check_task(state: Any) -> None:
    """The names that only the library's middleware, or a rarer path, reads from a task."""
    from langgraph._internal._constants import RESUME
    from langgraph.config import get_config

    settings = get_config()["configurable"]
    missing = {"__pregel_checkpointer", "checkpoint_map", "checkpoint_ns"} - settings.keys()
    _require(not missing, f"a task has no {', '.join(missing)}")
    _require(callable(settings["__pregel_scratchpad"].get_null_resume), "a task has no answers")
    _require(RESUME == "__resume__", "answers are saved under another name")
