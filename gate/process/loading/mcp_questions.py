"""Turns the questions of a server on the older protocol into the interrupts of the newer.

Such a server asks in the middle of a call. So the call stays open while the run is paused, and is
taken up again when the graph makes it anew.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from mcp.types import ElicitResult

from gate.core.values import digest

Body = Callable[..., Coroutine[Any, Any, Any]]
KEY = "question"


@dataclass(eq=False)
class _OpenCall:
    task: asyncio.Task[Any] = field(init=False)
    questions: list[tuple[dict[str, Any], asyncio.Future[ElicitResult]]] = field(
        default_factory=list
    )
    news: asyncio.Event = field(default_factory=asyncio.Event)


_asking_for: ContextVar[_OpenCall | None] = ContextVar("asking_for", default=None)


class Questions:
    """Of one connection."""

    def __init__(self) -> None:
        self._running: list[_OpenCall] = []
        self._paused: defaultdict[str, list[_OpenCall]] = defaultdict(list)

    async def ask(self, message: str, _: Any, params: Any, context: Any) -> ElicitResult:
        """FastMCP's elicitation handler. Over stdio, nothing says which call a question is for."""
        call = _asking_for.get()
        if call is None or call.task.done():
            call = self._running[-1] if self._running else None
        if call is None:
            return ElicitResult(action="cancel")
        question = {"key": KEY, "message": message, "mode": params.mode}
        if params.mode == "url":
            question["url"] = str(params.url)
        else:
            question["requested_schema"] = params.requested_schema
        call.questions.append((question, answer := asyncio.Future[ElicitResult]()))
        call.news.set()
        return await answer

    def allowed_in(self, name: str, body: Body) -> Body:
        async def call_tool(**arguments: Any) -> Any:
            key = digest(name, arguments)
            call = self._paused[key].pop(0) if key in self._paused else _start(body, arguments)
            if not self._paused[key]:
                del self._paused[key]
            self._running.append(call)
            try:
                return await _follow(name, call)
            except GraphInterrupt:
                self._paused[key].append(call)
                raise
            except BaseException:
                call.task.cancel()
                raise
            finally:
                self._running.remove(call)

        return call_tool

    def close(self) -> None:
        for calls in self._paused.values():
            for call in calls:
                call.task.cancel()


def _start(body: Body, arguments: dict[str, Any]) -> _OpenCall:
    call = _OpenCall()

    async def run() -> Any:
        _asking_for.set(call)
        return await body(**arguments)

    call.task = asyncio.create_task(run())
    call.task.add_done_callback(lambda _: call.news.set())
    return call


async def _follow(name: str, call: _OpenCall) -> Any:
    """From its first question, since LangGraph matches answers to interrupts by their order."""
    place = 0
    while place < len(call.questions) or not call.task.done():
        if place == len(call.questions):
            call.news.clear()
            await call.news.wait()
            continue
        question, answer = call.questions[place]
        asked = {"type": "mcp_elicitation", "tool_name": name, "requests": [question]}
        given = interrupt(asked)["responses"][KEY]
        if not answer.done():
            content = given.get("content") if given["action"] == "accept" else None
            answer.set_result(ElicitResult(action=given["action"], content=content))
        place += 1
    return call.task.result()
