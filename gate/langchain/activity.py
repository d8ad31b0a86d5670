"""What is going on in a run: the work that is under way, and the held calls that wait in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gate.langchain.tool_call import ToolCall

_around: ContextVar[tuple[int, ...]] = ContextVar("work_around", default=())


class Activity:
    """A piece of work, such as a graph's task or a call of a tool, goes by its `id`."""

    def __init__(self) -> None:
        self.waiting: dict[str, ToolCall] = {}  # by the id of its entry
        self._under_way: set[int] = set()

    @contextmanager
    def doing(self, work: object) -> Iterator[None]:
        token = _around.set((*_around.get(), id(work)))
        self._under_way.add(id(work))
        try:
            yield
        finally:
            self._under_way.discard(id(work))
            _around.reset(token)

    def wait(self, entry_id: str, call: ToolCall) -> None:
        call.within = {*_around.get(), *map(id, call.place.tasks)}
        self.waiting[entry_id] = call

    def waiting_in(self, work: object) -> list[ToolCall]:
        return [call for call in list(self.waiting.values()) if id(work) in call.within]

    @property
    def idle(self) -> bool:
        """Whether all the work that is under way waits for a held call."""
        return not self._under_way.difference(*(c.within for c in list(self.waiting.values())))
