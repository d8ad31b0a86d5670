"""Under `ainvoke` a sync tool waits on a thread, which can't see that its caller has given up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool

# Cancelled when the innermost `ainvoke` is. A tool's thread gets a copy of the context.
caller: ContextVar[Future[None] | None] = ContextVar("caller", default=None)


def install() -> None:
    for kind in (BaseTool, StructuredTool, Tool):
        kind.ainvoke = _telling(kind.ainvoke)  # type: ignore[method-assign]


def _telling(ainvoke: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(ainvoke)
    async def telling(*args: Any, **options: Any) -> Any:
        mine: Future[None] = Future()
        token = caller.set(mine)
        try:
            return await ainvoke(*args, **options)
        except asyncio.CancelledError:
            mine.cancel()
            raise
        finally:
            caller.reset(token)

    return telling
