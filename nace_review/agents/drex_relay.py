"""Sends an agent's request to the deployment's Drex, with the key that the agent does not have."""

from __future__ import annotations

import asyncio
import base64
from dataclasses import replace
from typing import Annotated, Any

import httpx
from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from gate.drex.hosts import drex_is_on
from gate.errors import GateError

MAX_SECONDS = 600
# With these a proxy might take the key to another site, or read another request.
_NOT_AN_AGENTS = (
    *("host", "authorization", "proxy-", "forwarded", "x-forwarded-", "x-original-", "x-rewrite-"),
    *("x-http-method", "content-", "transfer-", "connection", "upgrade", "expect"),
)
_REPLY_HEADERS = ("retry-after", "retry-after-ms", "x-request-id")


class _Request(BaseModel):
    content: Base64Bytes
    headers: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], str]
    seconds: float = Field(gt=0)


async def relay_to_drex(sent: Any, seconds: float = MAX_SECONDS) -> dict[str, Any]:
    """One try, for `gate.drex.relay`. The agent's own classifier retries and reads the reply."""
    from gate.drex.classifier import NaceClassifier  # here, since it brings in LangChain

    if not drex_is_on():
        return {"error": "Drex is off."}
    try:
        request, exchange = _Request.model_validate(sent), NaceClassifier().exchange()
    except (ValidationError, GateError) as error:
        return {"error": str(error) if isinstance(error, GateError) else "A malformed request."}
    theirs = {name.lower(): value for name, value in request.headers.items()}
    headers = {name: theirs[name] for name in theirs if not name.startswith(_NOT_AN_AGENTS)}
    try:
        async with asyncio.timeout(min(request.seconds, seconds)):
            keyed = replace(exchange, headers={**headers, **exchange.headers})
            reply = await keyed.once(request.content)
    except (httpx.HTTPError, OSError, GateError, UnicodeError) as error:
        return {"error": exchange.redact(str(error) or type(error).__name__)}
    content = exchange.redact(reply.content.decode(errors="replace"))  # a host may echo the key
    return {
        "status": reply.status,
        "headers": {
            name: exchange.redact(reply.headers[name])
            for name in _REPLY_HEADERS
            if name in reply.headers
        },
        "content": base64.b64encode(content.encode()).decode(),
    }
