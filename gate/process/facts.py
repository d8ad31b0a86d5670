"""What the worker tells an agent's process about a run, at each attempt."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

RUN_MARK = "nace_run"  # in a checkpoint's metadata


@dataclass(frozen=True, slots=True)
class RunFacts:
    id: str
    thread_id: str
    input: Any
    context: dict[str, Any] | None
    attempts: int  # this one included
    crashed: bool  # the last attempt was cut off
    new_thread: bool  # there is nothing to read until something is written
    follows_unfinished: bool  # an earlier run stopped short, and may have left tool calls open
    past: list[Any]  # its calls so far, each a PastCall
    request: dict[str, Any] | None = None  # a ClientRequest, if a client started it
    parts: dict[str, list[str]] = field(default_factory=dict)  # the digests of those it has stored
    streamed: bool = False  # an earlier attempt has served this request
    end_user: dict[str, Any] | None = None  # whom its project's `auth` let in
    latest: Any = None  # the thread's last checkpoint, as `get_checkpoint` would give it
