"""Tells a streaming view that its reader has left or stopped reading, which WSGI can't."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import takewhile
from typing import Any

from nace_review.server.handlers import App, Receive, Scope, Send

SUFFIXES = (".csv", ".jsonl")
PIECE = 2**16
STALL_SECONDS = 60.0  # for the reader to make room for one piece
log = logging.getLogger(__name__)
_gone: ContextVar[threading.Event] = ContextVar("gone")


def while_read(chunks: Iterator[str]) -> Iterator[str]:
    gone = _gone.get(threading.Event())
    return takewhile(lambda _: not gone.is_set(), chunks)


def watched(app: App) -> App:
    """Once the reader is gone, not even the end is sent: half a file must not pass for whole."""

    async def watching(scope: Scope, receive: Receive, send: Send) -> None:
        gone = threading.Event()
        listeners = []

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            gone.set()

        async def pass_on(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":  # Until now, `receive` was the view's.
                listeners.append(asyncio.create_task(listen()))
            try:
                for piece in takewhile(lambda _: not gone.is_set(), _pieces(message)):
                    await asyncio.wait_for(send(piece), STALL_SECONDS)
            except TimeoutError:
                log.warning("A download was cut off: nothing was read for %g s", STALL_SECONDS)
                gone.set()

        token = _gone.set(gone)
        try:
            await app(scope, receive, pass_on)
        finally:
            _gone.reset(token)
            for listener in listeners:
                listener.cancel()

    return watching


def _pieces(message: dict[str, Any]) -> list[dict[str, Any]]:
    """A slow reader of large rows is not a stalled one."""
    body = message.get("body", b"")
    if len(body) <= PIECE or not message.get("more_body"):
        return [message]
    return [message | {"body": body[at : at + PIECE]} for at in range(0, len(body), PIECE)]
