"""Under `ainvoke` a sync tool waits on a thread, which can't see that its caller has given up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool

Caller = ContextVar[Future[None] | None]


def install(caller: Caller) -> None:
    """`caller` gets a future that is cancelled when the innermost `ainvoke` is."""
    for kind in (BaseTool, StructuredTool, Tool):
        kind.ainvoke = _reporting_cancellation(kind.ainvoke, caller)  # type: ignore[method-assign]


def _reporting_cancellation(ainvoke: Callable[..., Any], caller: Caller) -> Callable[..., Any]:
    @wraps(ainvoke)
    async def reporting(*args: Any, **options: Any) -> Any:
        this_call: Future[None] = Future()
        token = caller.set(this_call)
        try:
            return await ainvoke(*args, **options)
        except asyncio.CancelledError:
            this_call.cancel()
            raise
        finally:
            caller.reset(token)

    return reporting
