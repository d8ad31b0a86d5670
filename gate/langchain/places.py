"""Where in a graph a call is made, which decides its key and whether it can pause."""

from __future__ import annotations

import sys
import threading
from asyncio import CancelledError
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from gate.core.call import Call
from gate.core.ledger import Entry
from gate.core.threads import setting
from gate.core.values import digest, is_json, same
from gate.langchain.graphs import GraphInterrupt, Interrupt, Pregel
from gate.langchain.model_calls import ModelCalls, calls_in
from gate.langchain.retry_loops import RetryLoops
from gate.langchain.scopes import InterruptScope

if TYPE_CHECKING:
    from gate.langchain.gate import Gate


class Pause(BaseException):
    """Carries interrupts to the edge of their graph task, past every `except Exception`."""

    def __init__(self, *interrupts: Interrupt) -> None:
        super().__init__(*interrupts)
        self.interrupts = interrupts


def paused_by(error: BaseException) -> list[Interrupt] | None:
    """The interrupts that an error carries, if it is a pause. A task group wraps its tasks'."""
    if isinstance(error, Pause):
        return list(error.interrupts)
    if isinstance(error, GraphInterrupt):
        return list(error.args[0])
    if isinstance(error, BaseExceptionGroup):
        found = [each for each in map(paused_by, error.exceptions) if each is not None]
        return [interrupt for each in found for interrupt in each] if found else None
    return None


class Step:
    """One execution of a checkpointed graph task: the unit that LangGraph replays."""

    def __init__(self, namespace: str, outer: Step | None = None) -> None:
        self.namespace = namespace
        self.outer = outer
        self.interrupts: dict[str, Interrupt] = {}
        self.held: list[Entry] = []
        self.inner_interrupts: dict[str, Interrupt] = {}  # that held calls of its inner steps
        self.missed: list[Any] = []  # calls that will never reach the gate, each with its result
        self.in_flight: set[object] = set()
        self.writing: set[str] = set()  # the keys of calls under way that are not read-only
        self.stranded: set[str] = set()  # interrupts of inner graphs that keep no checkpoints
        self.retry_loops = RetryLoops()
        self.diverged = False  # it went on after a failure, which a replay may not meet
        self.paused = False
        self.completed = False

    @property
    def replayable(self) -> bool:
        """Whether a replay can be expected to come back to this point."""
        return not self.diverged and (self.outer is None or self.outer.replayable)


class CallCounter:
    """Numbers a task's equal calls within their step. `outer` is that of the enclosing task."""

    def __init__(self, outer: CallCounter | None = None) -> None:
        self._outer = outer
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._issued: dict[tuple[str, int], int] = {}
        self._open: dict[tuple[str, str], int] = {}

    def number(self, likeness: str, tool_call_id: str | None = None) -> int:
        """A call that is tried again under its id keeps its number."""
        with self._lock:
            if tool_call_id and (likeness, tool_call_id) in self._open:
                return self._open[likeness, tool_call_id]
            self._counts[likeness] += 1
            number = self._counts[likeness]
            if self._outer:
                if (likeness, number) not in self._issued:
                    self._issued[likeness, number] = self._outer.number(likeness)
                number = self._issued[likeness, number]
            if tool_call_id:
                self._open[likeness, tool_call_id] = number
            return number

    def answered(self, tool_call_id: str) -> None:
        """If this id comes again, a model has reused it for a new call."""
        with self._lock:
            self._open = {key: n for key, n in self._open.items() if key[1] != tool_call_id}

    def start_over(self) -> None:
        """The task's retry policy runs it again, and its calls get the numbers that they had."""
        with self._lock:
            self._counts.clear()
            self._open.clear()


@dataclass(frozen=True, slots=True)
class Place:
    gate: Gate
    step: Step
    pausable: bool = False
    durable: bool = True  # whether a graph that starts here can be resumed
    namespace: str = ""
    tasks: tuple[Any, ...] = ()  # the graph tasks that enclose this place, outermost first
    parent: Call | None = None  # the call whose tool is running
    in_write: bool = False  # that tool, or one further out, may have changed something
    agents: tuple[str, ...] = ()  # the subagents and subgraphs passed on the way
    call_ids: tuple[str, ...] = ()  # of the calls that the task was given to make
    scope: InterruptScope | None = None  # the running tool's, if other work shares its task
    tally: CallCounter = field(default_factory=CallCounter)
    model_calls: ModelCalls = field(default_factory=ModelCalls)
    attempts: tuple[str, ...] = ()  # the labels of the graphs, tasks and tools around this place
    ahead: bool = False  # the task's node is yet to run, and stands for the tool of a bare call

    @property
    def via(self) -> str:
        return " › ".join(self.agents)

    @property
    def in_tool_node(self) -> bool:
        """Whether LangGraph's `ToolNode` makes the call, and so answers a model's mistake."""
        by_task = bool(self.tasks) and self.attempts[-1] == self.namespace  # and not by a tool
        return by_task and tools_of_node(self.tasks[-1]) is not None

    @property
    def replays_nothing(self) -> bool:
        """Whether starting its step over would run none of the agent's own code a second time."""
        if self.parent or not (self.ahead or (self.in_tool_node and len(self.call_ids) == 1)):
            return False
        *graphs, tools = map(node_of, self.tasks)
        wrapped = vars(tools).get("_wrap_tool_call") or vars(tools).get("_awrap_tool_call")
        stock = type(tools).__module__.startswith("langgraph.") and not wrapped
        return (self.ahead or stock) and all(isinstance(each, Pregel) for each in graphs)

    @contextmanager
    def flight(self) -> Iterator[None]:
        """Marks a call as on its way, so that the step does not pause without it."""
        if isinstance(pause := sys.exception(), Pause):
            raise pause  # from a `finally`: it is made after the held call, on the replay
        mark = object()
        self.step.in_flight.add(mark)
        try:
            with self.gate.activity.doing(mark):
                yield
        except CancelledError:
            # A timeout has run out on a call that waits in a thread. A pause has no such limit.
            waiting = self.gate.activity.waiting_in(mark)
            raised = [each.interrupt() for each in waiting if each.give_up()]
            if raised:
                raise Pause(*raised) from None
            raise
        finally:
            self.step.in_flight.discard(mark)

    def start_over(self, labels: set[str]) -> None:
        """The work that has these labels has failed, and its caller is about to do it again."""
        if labels and self.pausable and self.step.interrupts:
            raise Pause()  # which is all that a bare `except` had caught
        if self.gate.attempts.given_up(labels):
            self.step.diverged = True

    def counts(self, tool_call_id: str | None) -> bool:
        """Whether a call has no id, or one that a model would make up anew on a replay."""
        return not (self.pausable and self.call_ids.count(tool_call_id or "") == 1)

    def key(self, name: str, given: Any, tool_call_id: str | None) -> str:
        """The same on every replay of the step, and on every retry within it."""
        if self.ahead:
            return digest(self.namespace, "ahead", name, given, tool_call_id)
        likeness = digest(self.step.namespace, self.parent and self.parent.key, name, given)
        if self.counts(tool_call_id):
            shared = self.call_ids.count(tool_call_id or "") > 1  # so it tells no call from another
            return digest(likeness, self.tally.number(likeness, None if shared else tool_call_id))
        return digest(likeness, tool_call_id)

    def written_by_model(self, name: str, call_id: str | None, values: dict[str, Any]) -> set[str]:
        """The names of those `values` that a model gave, in its call of the tool `name`."""
        values = {key: value for key, value in values.items() if is_json(value)}
        if not values:
            return set()
        earlier = (call for message in self.history() for call in calls_in(message))
        # The task's own were copied before its code could add to them, so they take precedence.
        own = [call for call in self.model_calls.all() if call.name == name]
        others = {call.id: call for call in earlier if call.name == name}
        calls = [call for key, call in others.items() if all(key != c.id for c in own)] + own
        calls = [call for call in calls if call.id == call_id] or calls
        return {k for k in values if any(k in c.args and same(c.args[k], values[k]) for c in calls)}

    def history(self) -> list[Any]:
        """The messages of every enclosing graph, outermost first."""
        layers = [messages for task in self.tasks if (messages := messages_of(task))]
        if len(layers) <= 1:
            return layers[0] if layers else []
        # A subgraph usually shares its parent's messages.
        items = (item for layer in layers for item in layer)
        return list({getattr(item, "id", None) or id(item): item for item in items}.values())

    def own_history(self) -> list[Any]:
        """The outermost graph's messages: the only ones that a person may have written."""
        return messages_of(self.tasks[0]) if self.tasks else []


here: ContextVar[Place | None] = ContextVar("gate_place", default=None)


def at(place: Place | None) -> AbstractContextManager[None]:
    return setting(here, place)


def node_of(task: Any) -> Any:
    """The runnable that was added to the graph, without its writers, retries and fallbacks."""
    return unwrapped(vars(task.proc).get("steps", [task.proc])[0])


def unwrapped(node: Any) -> Any:
    # Never by `getattr`, which such a wrapper answers by running code of its own.
    while isinstance(node, RunnableBindingBase | RunnableWithFallbacks):
        node = vars(node).get("bound") or vars(node)["runnable"]
    return node


def is_called(task: Any) -> bool:
    """An `@task`, which is checkpointed with its caller."""
    return task.path[-1] is True


def tools_of_node(task: Any) -> dict[str, Any] | None:
    """By name, if the task's node is a `ToolNode`."""
    node = node_of(task)
    return node.tools_by_name if hasattr(type(node), "tools_by_name") else None


def call_ids_in(state: Any, depth: int = 1) -> tuple[str, ...]:
    """The ids of the tool calls in a task's input: a model's last turn, or calls sent to it."""
    found: list[Any] = []
    if isinstance(state, AIMessage):
        found = [call["id"] for call in state.tool_calls]
    elif isinstance(state, dict) and {"id", "name", "args"} <= state.keys():
        found = [state["id"]]
    elif isinstance(state, list):
        for item in reversed(state):
            found += (ids := call_ids_in(item, 0))
            if not (isinstance(item, ToolMessage) or (ids and isinstance(item, dict))):
                break
    elif depth:
        fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
        wanted = (v for v in fields.values() if isinstance(v, list | dict | AIMessage))
        turns = {call_ids_in(value, depth - 1) for value in wanted}  # one may be in two fields
        found = [each for turn in turns for each in turn]
    return tuple(each for each in found if each and isinstance(each, str))


def messages_of(task: Any) -> list[Any]:
    read = task.config["configurable"]["__pregel_read"]
    try:
        found = read("messages")
    except KeyError:  # the graph has no such channel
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
