"""The calls that a model has asked for, which a node's own code may go on to make."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from gate.core.values import plain, same
from gate.errors import Unstorable

KEPT = 1000  # a process with no graph has one list for all of its life


@dataclass(slots=True)
class ModelCall:
    id: str
    name: str
    args: dict[str, Any]
    gated: bool = False  # the gate has seen it made


class ModelCalls:
    """Those of one graph task, or of one tool's body. `outer` has the enclosing task's.

    `earlier` were made by this step before it paused. They stand in for a model's message that a
    replay does not show again, such as the saved result of an `@task`.
    """

    def __init__(
        self,
        calls: Iterable[ModelCall] = (),
        outer: ModelCalls | None = None,
        earlier: Iterable[ModelCall] = (),
    ) -> None:
        self.open = deque(calls, KEPT)
        self.outer = outer
        self.earlier = list(earlier)
        self.missed: list[Any] = []  # calls that will never reach the gate, each with its result
        self.has_inner_tasks = False
        if outer:
            outer.has_inner_tasks = True

    def all(self) -> list[ModelCall]:
        return [*(self.outer.all() if self.outer else ()), *self.open]

    def names(self) -> set[str]:
        return {call.name for call in (*self.open, *self.earlier)}

    def take(self, name: str, args: dict[str, Any], call_id: str | None) -> ModelCall | None:
        """The model's call that this one makes. Without an id, it is known by its arguments."""
        found = None
        for calls in (list(self.open), self.earlier):
            alike = [
                call
                for call in calls
                if not call.gated and (call.id == call_id if call_id else call.name == name)
            ]
            # The code may add arguments of its own, or tidy the model's.
            exact = (call for call in alike if call_id or _within(call.args, args))
            if found := next(exact, alike[0] if alike else None):
                found.gated = True
                break
        if call_id and not found:
            self.open.append(ModelCall(call_id, name, args, gated=True))
        if self.outer and self.outer.open and (found or call_id):
            self.outer.take(name, args, found.id if found else call_id)
        return found

    def start_over(self) -> None:
        for call in (*self.open, *self.earlier):
            call.gated = False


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
