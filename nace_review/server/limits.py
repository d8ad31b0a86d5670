"""Limits that hold for every request: its rate, its size and how deeply its JSON nests."""

import json
import time
from collections import Counter
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings

from nace_review.server.handlers import App, Receive, Scope, Send

# Above the limit on arguments, which has its own message, and far below Python's recursion limit.
MAX_NESTING = 128
PIECE = 2**20
STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
NOT_STRUCTURE = bytes(set(range(256)) - {*STEP, ord('"')})


class RateLimit:
    """Counts requests in each minute, in this process's memory."""

    def __init__(self) -> None:
        self._minute = 0
        self._counts: Counter[int] = Counter()

    def seconds_to_wait(self, who: object) -> int:
        minute, second = divmod(int(time.monotonic()), 60)
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        key = hash(who)
        self._counts[key] += 1
        return 60 - second if self._counts[key] > settings.RATE_LIMIT else 0


def limited(app: App) -> App:
    """Read each body here, on the event loop, so that a slow upload holds no view's thread."""
    rate = RateLimit()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        address = (scope.get("client") or [""])[0]
        by_token = scope["path"].startswith(("/api/", "/mcp/", "/langgraph/"))
        token = headers.get(b"x-api-key", headers.get(b"authorization")) if by_token else None
        if seconds := rate.seconds_to_wait(token or address):
            detail = f"Over the limit of {settings.RATE_LIMIT} requests a minute."
            await _refuse(send, 429, detail, (b"retry-after", b"%d" % seconds))
        elif int(headers.get(b"content-length", 0)) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            await _refuse_body(send)
        elif b"content-length" in headers or b"transfer-encoding" in headers:
            with SpooledTemporaryFile(PIECE) as body:
                await _pass_on_whole(app, scope, receive, send, body)
        else:
            await app(scope, receive, send)

    return guarded


async def _pass_on_whole(app: App, scope: Scope, receive: Receive, send: Send, body: IO) -> None:
    size, more = 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
        size += body.write(message.get("body", b""))
        if size > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            return await _refuse_body(send)
        more = message.get("more_body", False)
    body.seek(0)
    more = True

    async def replay() -> Any:
        nonlocal more
        if not more:
            return await receive()
        piece = body.read(PIECE)
        more = body.tell() < size
        return {"type": "http.request", "body": piece, "more_body": more}

    # WSGI reads a body by its length, which a chunked request does not give.
    framing = (b"content-length", b"transfer-encoding")
    headers = [header for header in scope["headers"] if header[0] not in framing]
    await app(scope | {"headers": [*headers, (b"content-length", b"%d" % size)]}, replay, send)


async def _refuse_body(send: Send) -> None:
    megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20
    await _refuse(send, 413, f"The request's body is over the limit of {megabytes} MB.")


async def _refuse(send: Send, status: int, detail: str, *extra: tuple[bytes, bytes]) -> None:
    headers = [(b"content-type", b"application/json"), *extra]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"detail": detail}).encode()})


def nests_too_deeply(text: bytes) -> bool:
    """Whether JSON text nests past the limit, in one pass and without parsing it."""
    if text.count(b"[") + text.count(b"{") <= MAX_NESTING:
        return False
    structure = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, NOT_STRUCTURE)
    depth = in_string = 0
    for start in range(0, len(structure), PIECE):
        parts = structure[start : start + PIECE].split(b'"')
        brackets = b"".join(parts[in_string::2])
        depths = list(accumulate(map(STEP.__getitem__, brackets), initial=depth))
        if max(depths) > MAX_NESTING:
            return True
        depth, in_string = depths[-1], (in_string + len(parts) - 1) % 2
    return False
