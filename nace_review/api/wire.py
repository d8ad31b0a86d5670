"""JSON in and out, with nothing coerced, reordered or respelled."""

import json
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from nace_review.errors import Invalid
from nace_review.server.limits import MAX_NESTING, nests_too_deeply

Body = TypeVar("Body", bound=BaseModel)


class StrictBody(BaseModel):
    # A misspelt field would otherwise be dropped without a word.
    model_config = ConfigDict(extra="forbid", strict=True)


class Problem(BaseModel):
    detail: str
    fields: dict[str, str] = Field({}, description="For a 422: what is wrong, by dotted path.")


def _spell(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


_encode = json.JSONEncoder(separators=(",", ":"), default=_spell, check_circular=False).encode


def reply(data: Any, status: int = 200) -> HttpResponse:
    """ASCII escapes carry NUL and lone surrogates, which UTF-8 and faster encoders can't."""
    return HttpResponse(_encode(data), status=status, content_type="application/json")


def show(shape: type[BaseModel], source: object, /, **given: Any) -> dict[str, Any]:
    """The fields of a shape. Each that is not given is the source's attribute of that name."""
    return {name: given[name] if name in given else getattr(source, name) for name in _names(shape)}


_names = cache(lambda shape: tuple(shape.model_fields))


def read_body(request: HttpRequest, shape: type[Body]) -> Body:
    """Not ninja's parser, which would run before the view's checks, and on a long poll's loop.

    Fields of type Any come through as parsed, NaN too: the action that takes one refuses it.
    """
    if not isinstance(data := parsed(request.body), dict):
        raise Invalid({"body": "Send a JSON object."})
    return checked(data, shape)


def parsed(body: bytes) -> Any:
    if nests_too_deeply(body):
        raise Invalid({"body": f"Its JSON nests more than {MAX_NESTING} levels deep."})
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Invalid({"body": f"This is not JSON: {error}"}) from None


def checked(data: Any, shape: Any) -> Any:
    check = getattr(shape, "model_validate", None) or TypeAdapter(shape).validate_python
    try:
        return check(data)
    except ValidationError as error:
        faults = {".".join(map(str, each["loc"])) or "body": each["msg"] for each in error.errors()}
        raise Invalid(faults) from None


def answers(
    shape: Any, status: int = 200, *refusals: int, takes: Any = None, **extra: Any
) -> dict[str, Any]:
    """A route's options for OpenAPI. `takes` is the shape that it gives to `read_body`."""
    if takes:
        content = {"application/json": {"schema": takes.model_json_schema()}}
        extra["requestBody"] = {"required": True, "content": content}
    refused = frozenset({401, 403, 404, 413, 422, 429, 503, *refusals})
    return {"response": {status: shape, refused: Problem}, "openapi_extra": extra}
