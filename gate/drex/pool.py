"""Pooled connections: one client for each event loop, and one loop for all blocking callers."""

from __future__ import annotations

import asyncio
import os
import ssl
import threading
from collections.abc import AsyncGenerator, Coroutine
from functools import cache
from typing import Any, TypeVar

import httpx

T = TypeVar("T")

_clients: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, object]] = {}
_background: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()


@cache
def tls() -> ssl.SSLContext:
    """Made once, since reading the trusted certificates takes longer than a request."""
    return httpx.create_ssl_context()


async def _closer(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    # A loop closes its open generators as it shuts down, and offers no other such hook.
    try:
        yield
    finally:
        if entry := _clients.pop(loop, None):
            await entry[0].aclose()


async def client() -> httpx.AsyncClient:
    """It holds no key, so classifiers for different hosts can share it."""
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        for other in list(_clients):
            if other.is_closed():
                _clients.pop(other, None)
        limits = httpx.Limits(max_connections=64, max_keepalive_connections=64, keepalive_expiry=50)
        closer = _closer(loop)
        _clients[loop] = httpx.AsyncClient(verify=tls(), limits=limits, timeout=None), closer
        await anext(closer)
    return _clients[loop][0]


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` from blocking code. A blocking socket can time each read, but not the whole."""
    with _starting:
        if not _background:
            _background.append(asyncio.new_event_loop())
            threading.Thread(target=_background[0].run_forever, name="drex", daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(work, _background[0])
    try:
        return future.result()
    finally:
        future.cancel()  # Ctrl-C aborts the request too


def _forget_parent() -> None:
    global _starting
    _starting = threading.Lock()
    _background.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
