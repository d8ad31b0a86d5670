"""Lets middleware that has only sync hooks run in an async graph, beside async-only tools."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any


@cache
def bridge_sync_middleware() -> None:
    """Call it before agents are imported: `create_agent` binds these methods as it builds."""
    if not find_spec("langchain"):  # a project may have LangGraph alone
        return
    from langchain.agents.middleware import AgentMiddleware

    for name in ("wrap_model_call", "wrap_tool_call"):
        setattr(AgentMiddleware, f"a{name}", _in_a_thread(name))


def _in_a_thread(name: str) -> Callable[..., Any]:
    async def bridged(middleware: Any, request: Any, handler: Callable[[Any], Any]) -> Any:
        loop = asyncio.get_running_loop()
        inner: list[Any] = []
        cancelled = False

        def blocking_handler(request: Any) -> Any:
            if cancelled:
                raise asyncio.CancelledError
            inner.append(asyncio.run_coroutine_threadsafe(handler(request), loop))
            return inner[-1].result()

        try:
            return await asyncio.to_thread(getattr(middleware, name), request, blocking_handler)
        except asyncio.CancelledError:
            cancelled = True
            for future in inner:
                future.cancel()
            raise

    return bridged
