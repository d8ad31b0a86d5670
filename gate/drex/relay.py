"""An agent's process has no key, so its requests to the deployment's Drex go through the server."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable
from typing import Any

Send = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]

_send: list[Send] = []


def use(send: Send) -> None:
    """`send` gets a request to `nace_review.agents.drex_relay`, from any thread's loop."""
    _send[:] = [send]


def is_in_use() -> bool:
    return bool(_send)


async def post(content: bytes, headers: dict[str, str], seconds: float) -> dict[str, Any]:
    """One try: the reply's `status`, `headers` and `content`. Raises OSError if none came."""
    body = base64.b64encode(content).decode()
    reply = await _send[0]({"content": body, "headers": headers, "seconds": seconds})
    if "error" in reply:
        raise ConnectionError(reply["error"])
    return {**reply, "content": base64.b64decode(reply["content"])}
