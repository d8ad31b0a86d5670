"""What a client asked of a run, besides its input and context."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class ClientRequest:
    stream: str | None = None  # the id under which its events are kept
    modes: list[str] = field(default_factory=list)  # as LangGraph names them, and "events"
    subgraphs: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    checkpoint: dict[str, Any] | None = None  # to start from, if not the latest
    command: dict[str, Any] | None = None
    interrupt_before: Any = None
    interrupt_after: Any = None
    supersteps: list[list[dict[str, Any]]] | None = None  # updates of the state, in place of a run
    # For an end user at a front desk. By agent: a `refusal`, or a `context` and a `config`.
    routes: dict[str, Any] | None = None
