"""Notices when a retry or a fallback starts work over, so that its writes are not made unasked.

LangChain's `with_retry` is built on tenacity.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import wraps
from typing import Any

from langchain_core.runnables import RunnableWithFallbacks
from tenacity import RetryCallState

from gate.langchain.hook.tools import nearest_place
from gate.langchain.write_log import WriteSpan


def install() -> None:
    state: Any = RetryCallState
    fallbacks: Any = RunnableWithFallbacks
    begin, again, runnables = state.__init__, state.prepare_for_next_attempt, fallbacks.runnables

    @wraps(begin)
    def beginning(self: Any, *args: Any, **options: Any) -> None:
        self._gate_span = WriteSpan()
        begin(self, *args, **options)

    @wraps(again)
    def retrying(self: Any) -> None:
        give_up(vars(self).get("_gate_span") or WriteSpan())
        again(self)

    def in_turn(self: Any) -> Iterator[Any]:
        span = WriteSpan()
        for runnable in runnables.fget(self):
            give_up(span)  # the next is asked for only when the last has failed
            yield runnable

    state.__init__, state.prepare_for_next_attempt = beginning, retrying
    fallbacks.runnables = property(in_turn)


def give_up(span: WriteSpan) -> None:
    labels, span.labels = span.labels, set()
    if (place := nearest_place()) and place.gate.attempts.given_up(labels):
        place.step.diverged = True
