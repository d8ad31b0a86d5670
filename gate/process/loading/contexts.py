"""A run's context, in each form in which a project written for LangGraph's server reads it."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

from gate.core.text import storable

# These say which thread, checkpoint or person a graph works for, so a caller must not set them.
_NOT_A_CALLERS = ("__", "checkpoint", "thread_id", "task_id", "run_id", "langgraph_", "nace_")


def is_class(kind: Any) -> bool:
    """Whether LangGraph makes an instance of it from a context's fields."""
    return inspect.isclass(kind) and (is_dataclass(kind) or issubclass(kind, BaseModel))


def as_context(kind: Any, sent: Any) -> Any:
    """With none sent, a class's defaults serve."""
    if is_class(kind):
        return kind(**(sent or {}))
    return {} if kind and sent is None else sent


def lacks_defaults(kind: Any) -> bool:
    try:
        as_context(kind, None)
    except (TypeError, ValueError):
        return True
    return False


def context_for(graph: Any, sent: Any) -> Any:
    """What its nodes get. None if nothing was sent and the graph's class has no defaults."""
    if sent is None:
        with suppress(TypeError, ValueError):
            return as_context(graph.context_schema, None)
        return None
    return as_context(graph.context_schema, sent)


def configurable_of(context: dict[str, Any] | None) -> dict[str, Any]:
    """Older graphs read it from their config. Checkpoints copy that to `jsonb`, which is fussy."""
    return {
        name: value
        for name, value in (context or {}).items()
        if not name.startswith(_NOT_A_CALLERS)
        and all(storable(text) == text for text in (name, value) if isinstance(text, str))
    }
