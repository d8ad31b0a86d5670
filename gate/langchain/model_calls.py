"""The calls that a model has asked for, which a node's own code may go on to make."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from types import FunctionType
from typing import Any
from weakref import WeakSet

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from gate.core.values import plain, same
from gate.errors import Unstorable

KEPT = 1000  # calls of one conversation, and conversations of a process that may live for months
RECENT = 50  # the messages at the end of a history in which unanswered calls are looked for
_lock = threading.Lock()


@dataclass(slots=True)
class ModelCall:
    id: str
    name: str
    args: dict[str, Any]
    gated: bool = False  # the gate has seen it made
    answered: bool = False  # it has its tool message
    heard: bool = False  # it was seen to come from a model, and not only found among messages
    recorded: bool = False  # it is from the ledger, so it may have arguments that code added
    declined: bool = False  # the graph asked a person while it was open, and got no yes
    cleared: dict[str, Any] | None = None  # the arguments with which a node has had it, if bare


class Conversation:
    """The model calls of one run of a graph, whichever of its tasks hears or makes them."""

    def __init__(self) -> None:
        self._calls: dict[str, ModelCall] = {}

    def get(self, call_id: str) -> ModelCall | None:
        return self._calls.get(call_id)

    def open(self) -> list[ModelCall]:
        return [call for call in list(self._calls.values()) if not call.answered]

    def hear(self, calls: Iterable[ModelCall]) -> None:
        """A model may use an id again, for a new call."""
        with _lock:
            for call in calls:
                self._calls.pop(call.id, None)
                _keep(self._calls, call.id, replace(call, heard=True))

    def recall(self, calls: Iterable[ModelCall]) -> None:
        """For calls that may date from before the run last paused."""
        with _lock:
            for call in calls:
                _keep(self._calls, call.id, call)


class ModelCalls:
    """Those that one graph task, or one tool's body, may make. `outer` has the enclosing task's.

    `open` are in its input, or were heard in it. `earlier` stand in for a model's message that a
    replay does not show again: what this step made before it paused, and what its input plans.
    """

    def __init__(
        self,
        calls: Iterable[ModelCall] = (),
        outer: ModelCalls | None = None,
        earlier: Iterable[ModelCall] = (),
        graph_run: Hashable = None,
    ) -> None:
        self.open = deque(calls, KEPT)
        self.outer = outer
        self.earlier = list(earlier)
        self.has_inner_tasks = False
        self.defined: WeakSet[FunctionType] = WeakSet()  # by the task's code, as it runs
        self._graph_runs: dict[Hashable, Conversation] = {}
        self.conversation: Conversation = outer._share(graph_run) if outer else Conversation()

    def _share(self, graph_run: Hashable) -> Conversation:
        """A subgraph is part of its parent's conversation. Any other graph starts its own."""
        self.has_inner_tasks = True
        with _lock:
            return (
                self.conversation
                if self.outer
                else _keep(self._graph_runs, graph_run, Conversation())
            )

    def all(self) -> list[ModelCall]:
        return [*(self.outer.all() if self.outer else ()), *self.open]

    def within_reach(self) -> list[ModelCall]:
        """Nearest first. Outside a task nothing ends, so there only unanswered calls count."""
        own = list(self.open) if self.outer else []
        ids = {call.id for call in own}
        others = [call for call in self.conversation.open() if call.id not in ids]
        return [*own, *others, *self.earlier]

    def names(self) -> set[str]:
        return {call.name for call in self.within_reach()}

    def take(self, name: str, args: dict[str, Any], call_id: str | None) -> ModelCall | None:
        """The model's call that this one makes. Without an id, it is known by its arguments."""
        with _lock:
            calls = self.within_reach()
            alike = [c for c in calls if (c.id == call_id if call_id else c.name == name)]
            unmade = [call for call in alike if not call.gated]
            exact = (call for call in unmade if call_id or _within(call.args, args))
            # The code may add arguments of its own, tidy the model's, or try a call again.
            again = (call for call in alike if call.id and not call_id and _within(call.args, args))
            if found := next(chain(exact, unmade, again), None):
                found.gated = True
            elif call_id:
                self.open.append(ModelCall(call_id, name, args, gated=True))
        if call_id := found.id if found else call_id:
            self._mark(call_id)
        return found

    def _mark(self, call_id: str) -> None:
        """Each list has its own copy of a call."""
        copies = [self.conversation.get(call_id), *self.earlier]
        for call in filter(None, [*copies, *(self.outer.all() if self.outer else ())]):
            call.gated |= call.id == call_id

    def start_over(self) -> None:
        for call in (*self.open, *self.earlier):
            call.gated = False


def _keep(items: dict[Any, Any], key: Hashable, default: Any) -> Any:
    """Like `setdefault`, but it forgets what was used longest ago."""
    items[key] = found = items.pop(key, default)
    if len(items) > KEPT:
        del items[next(iter(items))]
    return found


def turns_in(history: Sequence[Any]) -> Iterator[tuple[ModelCall, ToolMessage | None]]:
    """The calls of the latest messages, each with its answer. Of those with one id, the last."""
    answers: dict[str, ToolMessage] = {}
    seen = set()
    for message in map(as_message, reversed(history[-RECENT:])):
        if isinstance(message, ToolMessage):
            answers[message.tool_call_id] = message
        for call in calls_in(message, 0) if isinstance(message, AIMessage) else ():
            if call.id not in seen:
                seen.add(call.id)
                yield call, answers.get(call.id)


def planned_in(state: Any, depth: int = 3) -> Iterator[ModelCall]:
    """Calls that a task's input keeps in a form of its own: a name beside a dict of arguments."""
    if as_message(state):
        return
    if isinstance(state, list | tuple):
        parts = list(state[-RECENT:])
        name, args = parts if len(parts) == 2 else (None, None)
    else:
        fields = dict(state if isinstance(state, dict) else getattr(state, "__dict__", {}))
        parts = list(fields.values())[:RECENT]
        name = fields.get("name", fields.get("tool"))
        args = fields.get("args", fields.get("arguments"))
    if isinstance(name, str) and isinstance(args, dict):
        yield ModelCall("", name, args)
    elif depth:
        for part in parts:
            yield from planned_in(part, depth - 1)


def calls_in(state: Any, depth: int = 2) -> list[ModelCall]:
    """The unanswered calls in a task's input: a model's last turn, or calls sent to it."""
    if isinstance(state, dict) and {"id", "name", "args"} <= state.keys():
        return _read([state])
    if message := as_message(state):
        return _read(message.tool_calls) if isinstance(message, AIMessage) else []
    if isinstance(state, list) and state and as_message(state[-1]):
        answered = set()
        for item in map(as_message, reversed(state)):
            if not isinstance(item, ToolMessage):
                return [call for call in calls_in(item, 0) if call.id not in answered]
            answered.add(item.tool_call_id)
    if not depth:
        return []
    parts: Iterable[Any]
    if isinstance(state, list | tuple):
        parts = state[-KEPT:]
    else:
        parts = (state if isinstance(state, dict) else getattr(state, "__dict__", {})).values()
    inner = (part for part in parts if isinstance(part, list | tuple | dict | AIMessage))
    turns = ({call.id: call for call in calls_in(part, depth - 1)} for part in inner)
    return list({key: call for turn in turns for key, call in turn.items()}.values())


def messages_in(value: Any, depth: int = 2) -> Iterator[BaseMessage]:
    """The messages in what a task wrote to a channel."""
    if message := as_message(value):
        yield message
    elif depth and isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, str | int | float):
                yield from messages_in(item, depth - 1)


def as_message(item: Any) -> BaseMessage | None:
    if isinstance(item, BaseMessage):
        return item
    if type(item) is dict and isinstance(item.get("role"), str):
        with suppress(ValueError, KeyError, TypeError, AttributeError, NotImplementedError):
            content = item.get("content") or ""
            text = content if isinstance(content, str | list) else str(content)
            return convert_to_messages([{**item, "content": text}])[0]
    return None


def _read(calls: Iterable[Any]) -> list[ModelCall]:
    return [
        ModelCall(str(call["id"] or ""), call["name"], dict(call["args"]))
        for call in calls
        if isinstance(call["name"], str) and isinstance(call["args"], dict)
    ]


def _within(asked: dict[str, Any], given: dict[str, Any]) -> bool:
    try:
        return all(name in given and same(plain(v), given[name]) for name, v in asked.items())
    except Unstorable:
        return False
