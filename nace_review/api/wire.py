"""JSON in and out, with nothing coerced, reordered or respelled."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, ValidationError

from nace_review.errors import Invalid
from nace_review.server.limits import MAX_NESTING, nests_too_deeply

Body = TypeVar("Body", bound=BaseModel)


def _spell(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


_encode = json.JSONEncoder(separators=(",", ":"), default=_spell, check_circular=False).encode


def reply(data: Any, status: int = 200) -> HttpResponse:
    """ASCII escapes carry NUL and lone surrogates, which UTF-8 and faster encoders can't."""
    return HttpResponse(_encode(data), status=status, content_type="application/json")


def read_json(request: HttpRequest) -> Any:
    """NaN gets through: the action that takes a value refuses it, and can name the field."""
    if nests_too_deeply(request.body):
        raise Invalid({"body": f"Its JSON nests more than {MAX_NESTING} levels deep."})
    try:
        return json.loads(request.body)
    except (ValueError, RecursionError) as error:
        raise Invalid({"body": f"This is not JSON: {error}"}) from None


def read_body(request: HttpRequest, shape: type[Body]) -> Body:
    """Fields of type Any come through as the very objects that were parsed."""
    data = read_json(request)
    if not isinstance(data, dict):
        raise Invalid({"body": "Send a JSON object."})
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        faults = {".".join(map(str, each["loc"])) or "body": each["msg"] for each in error.errors()}
        raise Invalid(faults) from None


def takes(shape: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry for a body that `read_body` reads."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
