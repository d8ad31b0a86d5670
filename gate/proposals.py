"""The calls that models have proposed, to tell what a model wrote from what code added to it."""

from __future__ import annotations

import threading
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage

from gate.places import Place, here
from gate.values import same

KEPT = 200  # per run; older ones are still found among the graph's messages
Proposals = dict[tuple[str, str | None], list[dict[str, Any]]]  # arguments, by name and id
_made: WeakKeyDictionary[Any, Proposals] = WeakKeyDictionary()
_lock = threading.RLock()
_default: Place | None = None


def set_default(place: Place | None) -> None:
    global _default
    _default = place


def install() -> None:
    """Notes each message as it is made: a node may keep it to itself, or write into its calls."""
    init = AIMessage.__init__

    @wraps(init)
    def noted(message: AIMessage, /, *args: Any, **fields: Any) -> None:
        init(message, *args, **fields)
        if message.tool_calls and (place := here.get() or _default):
            with _lock:
                made = _made.setdefault(place.gate, {})
                for key, proposed in _proposals_in([message]).items():
                    made.pop(key, None)
                    made[key] = proposed
                while len(made) > KEPT:
                    del made[next(iter(made))]

    AIMessage.__init__ = noted  # type: ignore[assignment,method-assign]


def written_by_model(name: str, tool_call_id: str | None, values: dict[str, Any]) -> frozenset[str]:
    """The names of those `values` that a model gave, in its call of the tool `name`."""
    values = {key: value for key, value in values.items() if _is_json(value)}
    place = here.get() or _default
    if not (place and values):
        return frozenset()
    with _lock:
        made = dict(_made.get(place.gate, {}))
    proposals = _proposals_in(place.history()) | made
    calls = proposals.get((name, tool_call_id)) if tool_call_id else None
    if calls is None:
        calls = [args for (tool, _), each in proposals.items() if tool == name for args in each]
    return frozenset(
        key for key in values if any(key in args and same(args[key], values[key]) for args in calls)
    )


def _proposals_in(messages: list[Any]) -> Proposals:
    found: Proposals = {}
    for message in messages:
        turn: Proposals = {}
        is_dict = isinstance(message, dict)
        calls = message.get("tool_calls") if is_dict else getattr(message, "tool_calls", None)
        for call in calls or ():
            if isinstance(call, dict) and isinstance(call.get("args"), dict):
                turn.setdefault((call.get("name", ""), call.get("id")), []).append({**call["args"]})
        found |= turn
    return found


def _is_json(value: Any, depth: int = 0) -> bool:
    if type(value) in (dict, list):
        items = value.values() if isinstance(value, dict) else value
        return depth < 100 and all(_is_json(item, depth + 1) for item in items)
    return value is None or type(value) in (str, int, float, bool)
