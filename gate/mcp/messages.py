"""JSON-RPC messages. Their contents stay plain JSON, so that what is new passes unchanged."""

from __future__ import annotations

from itertools import count
from typing import Any
from uuid import uuid4

from mcp.types import (
    PROTOCOL_VERSION_META_KEY,
    ErrorData,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

Reply = JSONRPCResponse | JSONRPCError
Unasked = JSONRPCRequest | JSONRPCNotification  # what a peer sends of its own accord
Json = dict[str, Any]

CALL = "tools/call"
LIST = "tools/list"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"

_own_ids = map(f"gate-{uuid4().hex[:8]}-{{}}".format, count(1))


def own_id() -> str:
    """A request id or a progress token that no client has used."""
    return next(_own_ids)


def request(method: str, params: Json) -> JSONRPCRequest:
    return JSONRPCRequest(jsonrpc="2.0", id=own_id(), method=method, params=params)


def notification(method: str, params: Json) -> JSONRPCNotification:
    return JSONRPCNotification(jsonrpc="2.0", method=method, params=params)


def result(to: RequestId, content: Json) -> JSONRPCResponse:
    return JSONRPCResponse(jsonrpc="2.0", id=to, result=content)


def error(to: RequestId | None, code: int, text: str) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=to, error=ErrorData(code=code, message=text))


def params_of(message: Unasked) -> Json:
    return message.params or {}


def meta_of(message: Unasked) -> Json:
    return as_object(params_of(message).get("_meta"))


def version_of(message: Unasked) -> str:
    """From 2026 on, each request names its protocol version. Before, only `initialize` did."""
    return str(meta_of(message).get(PROTOCOL_VERSION_META_KEY, ""))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
