"""Where in a graph a call is made, which decides its key and whether it can pause."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langgraph.config import get_config
from langgraph.types import Interrupt

from gate.call import Call
from gate.ledger import Entry
from gate.values import digest

if TYPE_CHECKING:
    from gate.gate import Gate


class Pause(BaseException):
    """Carries interrupts to the edge of their graph task, past every `except Exception`."""

    def __init__(self, *interrupts: Interrupt) -> None:
        super().__init__(*interrupts)
        self.interrupts = interrupts


class Step:
    """One execution of a checkpointed graph task: the unit that LangGraph replays."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.interrupts: dict[str, Interrupt] = {}
        self.held: list[Entry] = []
        self.in_flight: set[object] = set()
        self.paused = False
        self.completed = False
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, int]] = Counter()
        self._keys: dict[tuple[str, ...], str] = {}

    @contextmanager
    def flight(self) -> Iterator[None]:
        """Marks a call as on its way, so that the step does not pause without it."""
        mark = object()
        self.in_flight.add(mark)
        try:
            yield
        finally:
            self.in_flight.discard(mark)

    def key(self, place: Place, name: str, given: Any, tool_call_id: str | None) -> str:
        """The same on every replay of this step, and on every retry within it."""
        likeness = digest(self.namespace, place.parent and place.parent.key, name, given)
        if tool_call_id and place.pausable:
            return digest(likeness, tool_call_id)
        # No id, or one that a replay would make up anew: equal calls are told apart by counting.
        identity = (place.namespace, likeness, tool_call_id or "")
        with self._lock:
            if not tool_call_id or identity not in self._keys:
                counter = (likeness, _attempt())
                self._counts[counter] += 1
                self._keys[identity] = digest(likeness, self._counts[counter])
            return self._keys[identity]


@dataclass(frozen=True, slots=True)
class Place:
    gate: Gate
    step: Step
    pausable: bool = False
    durable: bool = True  # whether a graph that starts here can be resumed
    namespace: str = ""
    tasks: tuple[Any, ...] = ()  # the graph tasks that enclose this place, outermost first
    parent: Call | None = None  # the call whose tool is running
    agents: tuple[str, ...] = ()  # the subagents and subgraphs passed on the way

    def history(self) -> list[Any]:
        """The messages of every enclosing graph, outermost first."""
        layers = [messages for task in self.tasks if (messages := _messages_of(task))]
        if len(layers) <= 1:
            return layers[0] if layers else []
        # A subgraph usually shares its parent's messages.
        items = (item for layer in layers for item in layer)
        return list({getattr(item, "id", None) or id(item): item for item in items}.values())

    def own_history(self) -> list[Any]:
        """The outermost graph's messages: the only ones that a person may have written."""
        return _messages_of(self.tasks[0]) if self.tasks else []


here: ContextVar[Place | None] = ContextVar("gate_place", default=None)


@contextmanager
def at(place: Place | None) -> Iterator[None]:
    token = here.set(place)
    try:
        yield
    finally:
        here.reset(token)


def _attempt() -> int:
    """A node's retry policy starts it over, so its calls are counted from one again."""
    try:
        attempt: int = get_config()["configurable"]["__pregel_runtime"].execution_info.node_attempt
    except (RuntimeError, KeyError, AttributeError):
        return 1
    return attempt


def _messages_of(task: Any) -> list[Any]:
    try:
        found = task.config["configurable"]["__pregel_read"]("messages")
    except KeyError:
        found = None
    if isinstance(found, list) and found and _is_message(found[-1]):
        return found if isinstance(found[0], BaseMessage) else list(filter(_is_message, found))
    state = task.input
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    lists = (value for value in fields.values() if isinstance(value, list))
    return [item for items in lists for item in items if isinstance(item, BaseMessage)]


def _is_message(item: Any) -> bool:
    return isinstance(item, BaseMessage) or (
        isinstance(item, dict) and "role" in item and "content" in item
    )
