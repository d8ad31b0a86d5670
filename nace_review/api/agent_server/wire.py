"""JSON and server-sent events, in and out."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection
from typing import Any, TypeVar

import orjson
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from pydantic import BaseModel

from nace_review.api.wire import Problem, checked, parsed
from nace_review.errors import Invalid
from nace_review.streams import log

T = TypeVar("T")
HEARTBEAT = b": heartbeat\n\n"


def read(request: HttpRequest, shape: type[T]) -> T:
    """No body counts as an empty object."""
    return checked(parsed(request.body or b"{}"), shape)


def reply(data: Any, status: int = 200, **headers: str) -> HttpResponse:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return HttpResponse(log.dumps(data), "application/json", status, headers=named)


def no_content() -> HttpResponse:
    return HttpResponse(status=204)


def page(items: list[Any], offset: int, more: bool) -> HttpResponse:
    return reply(items, X_Pagination_Next=str(offset + len(items))) if more else reply(items)


def selected(shown: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """`values.messages` picks one field of the values."""
    picked: dict[str, Any] = {}
    for name, _, inner in (each.partition(".") for each in names):
        if name not in shown:
            raise Invalid({"select": f"There is no field {name}. They are: {', '.join(shown)}."})
        if not inner or not isinstance(shown[name], dict):
            picked[name] = shown[name]
        elif inner in shown[name]:
            picked.setdefault(name, {})[inner] = shown[name][inner]
    return picked if names else shown


def event(name: str, data: Any, event_id: str) -> bytes:
    """A namespace in the name is the agent's to choose, and so must not break the line."""
    head = f"event: {' '.join(name.splitlines())}\ndata: ".encode()
    tail = f"\nid: {event_id}\n\n" if event_id else "\n\n"
    return head + orjson.dumps(data) + tail.encode()


def streaming(
    body: AsyncIterator[bytes], kind: str = "text/event-stream", **headers: str
) -> StreamingHttpResponse:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(body, content_type=kind, headers=unbuffered | named)


def takes(shape: type[BaseModel] | None = None, *, many: bool = False) -> dict[str, Any]:
    """A route's options for OpenAPI. `shape` is what it gives to `read`."""
    refusals = frozenset({400, 401, 403, 404, 409, 413, 422, 429, 501, 503})
    extra = {}
    if shape:
        whole = shape.model_json_schema()
        schema = _inlined(whole, whole.pop("$defs", {}))
        content = {"schema": {"type": "array", "items": schema} if many else schema}
        extra = {"requestBody": {"content": {"application/json": content}}}
    return {"response": {200: Any, 204: None, refusals: Problem}, "openapi_extra": extra}


def _inlined(schema: Any, known: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(each, known) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(known[schema["$ref"].rpartition("/")[2]], known)
    return {key: _inlined(each, known) for key, each in schema.items()}
