"""Which conversation a run of the OpenAI Agents SDK belongs to. Few programs name theirs."""

from __future__ import annotations

import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import wraps
from typing import Any

from agents import RunState, get_current_trace
from agents.tracing.provider import DefaultTraceProvider

from gate.core.values import digest
from gate.remote.runs import CallSite

KEPT_MARKS = 100_000
_threads: OrderedDict[str, str] = OrderedDict()  # by what a later run of the thread would bring
_lock = threading.Lock()


def keep_groups() -> None:
    """With tracing off, `with trace(group_id=...)` would forget its group."""
    create = DefaultTraceProvider.create_trace

    @wraps(create)
    def creating(*args: Any, **options: Any) -> Any:
        made: Any = create(*args, **options)
        if not hasattr(made, "group_id"):
            made.group_id = options.get("group_id")
        return made

    DefaultTraceProvider.create_trace = creating  # type: ignore[method-assign]


def origin_of(given: Any, options: dict[str, Any]) -> CallSite:
    """For a run with this input."""
    config, run_id = options.get("run_config"), uuid.uuid4().hex
    thread = (
        options.get("conversation_id")
        or getattr(options.get("session"), "session_id", "")
        or _field(config, "group_id")
        or getattr(get_current_trace(), "group_id", "")
        or _continued(given, options.get("previous_response_id"))
    )
    return CallSite(str(thread or run_id), run_id)


def remember(response: Any, origin: CallSite) -> None:
    with _lock:
        for mark in _marks(response.output, response.response_id):
            _threads[mark] = origin.thread
            _threads.move_to_end(mark)
        while len(_threads) > KEPT_MARKS:
            _threads.popitem(last=False)


def _continued(given: Any, response_id: str | None) -> str:
    """The thread whose earlier response it names, or whose calls are in its input."""
    if isinstance(given, RunState):
        last = given._model_responses[-1:]
        marks = [mark for each in last for mark in _marks(each.output, each.response_id)]
    else:
        marks = list(_marks(given if isinstance(given, list) else (), response_id))
    return next(filter(None, map(_threads.get, reversed(marks))), "")


def _marks(items: Iterable[Any], response_id: str | None) -> Iterator[str]:
    for item in items:
        if str(_field(item, "type")).endswith("_call") and (call_id := _field(item, "call_id")):
            # Some providers number their calls from zero in every conversation.
            yield digest(call_id, _field(item, "name"), _field(item, "arguments"))
    if response_id:
        yield response_id


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)
