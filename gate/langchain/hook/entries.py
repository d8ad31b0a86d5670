"""The call that a tool's methods are passing between them, so that it is gated only once."""

from __future__ import annotations

from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from gate.core.threads import setting
from gate.langchain.binding import Bound


@dataclass(frozen=True, slots=True)
class Entered:
    bound: Bound
    open: list[bool]  # emptied when the call ends, which copies of its context may outlast
    passed: tuple[Any, ...] = ()  # the methods on the way here

    def through(self, method: Any) -> Entered:
        return replace(self, passed=(*self.passed, method))


under_way: ContextVar[Entered | None] = ContextVar("gate_entered", default=None)


def continued(tool: Any, method: Any) -> Entered | None:
    """The cleared call that this goes on with. Coming to a method again starts a new one."""
    call = under_way.get()
    if call and call.open and call.bound.tool is tool and method not in call.passed:
        return call
    return None


def within(call: Entered | None) -> AbstractContextManager[None]:
    return setting(under_way, call)
