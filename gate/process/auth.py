"""Asks a project's `langgraph_sdk.Auth` who sent a request, and what they may do."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from langgraph_sdk import Auth
from pydantic_core import to_jsonable_python

from gate.errors import LoadError
from gate.process.end_user import EndUser

_KNOWN = ("identity", "display_name", "permissions", "is_authenticated")
# Values come as JSON, and handlers expect these types.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("thread_id", "run_id", "assistant_id", "cron_id"), UUID),
    **dict.fromkeys(("namespace", "suffix"), tuple),
    "end_time": datetime.fromisoformat,
}


class _Headers(dict[bytes, bytes]):
    """LangGraph's server names them in bytes, and its SDK says text."""

    def __getitem__(self, name: Any) -> bytes:
        return super().__getitem__(_header(name))

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(_header(name))

    def get(self, name: Any, default: Any = None) -> Any:
        return super().get(_header(name), default)


def _header(name: str | bytes) -> bytes:
    return (name.encode() if isinstance(name, str) else name).lower()


async def admit(
    auth: Any, checks: list[Any], request: Any = None, user: Any = None
) -> dict[str, Any]:
    """Gives a `refusal`, or the `user` and an answer for each resource, action and value.

    In place of a request, a cron has the user who set it up.
    """
    if not isinstance(auth, Auth) or auth._authenticate_handler is None:
        raise LoadError('"auth" must name a langgraph_sdk.Auth that has an `authenticate` handler.')
    try:
        user = user or await _authenticate(auth._authenticate_handler, request)
    except Exception as error:
        return _refusal(error, 401)
    fields = _fields_of(user)
    if not fields["is_authenticated"]:
        return _refusal(Auth.exceptions.HTTPException(401), 401)
    answers = [await _answer(auth, fields, *each) for each in checks]
    # A user's field that is no data, such as a client object, goes on as null.
    plain = to_jsonable_python(fields, fallback=lambda _: None, bytes_mode="base64")
    return {"user": plain, "answers": json.loads(json.dumps(answers, default=str))}


async def _authenticate(handler: Any, request: dict[str, Any]) -> Any:
    headers = _Headers((_header(name), text.encode("latin-1")) for name, text in request["headers"])
    authorization = headers.get("authorization")
    scope = {
        **{name: request[name] for name in ("method", "path", "path_params", "scheme")},
        "type": "http",
        "headers": list(headers.items()),
        "query_string": request["query_string"].encode(),
    }
    offered = request | {
        "scope": scope,
        "headers": headers,
        "authorization": authorization and authorization.decode("latin-1"),
    }
    wanted = inspect.signature(handler).parameters
    if "request" in wanted:
        offered["request"] = _starlette_request(scope, request["body"])
    if "body" in wanted:
        offered["body"] = {}
        with suppress(ValueError):
            offered["body"] = json.loads(request["body"])
    found = await asyncio.to_thread(handler, **{k: v for k, v in offered.items() if k in wanted})
    return await found if inspect.isawaitable(found) else found


def _starlette_request(scope: dict[str, Any], body: bytes) -> Any:
    from starlette.requests import Request  # which only a project that asks for one needs

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    return Request(scope, receive)


def _fields_of(user: Any) -> dict[str, Any]:
    if isinstance(user, str):
        user = {"identity": user}
    elif not isinstance(user, Mapping):
        own = {k: v for k, v in getattr(user, "__dict__", {}).items() if not k.startswith("_")}
        user = own | {name: getattr(user, name) for name in _KNOWN if hasattr(user, name)}
    if not isinstance(identity := user.get("identity"), str | int | UUID) or identity == "":
        raise LoadError("The `authenticate` handler returned no identity.")
    return {
        **user,
        "identity": str(identity),
        "display_name": str(user.get("display_name") or identity),
        "permissions": list(user.get("permissions") or ()),
        "is_authenticated": bool(user.get("is_authenticated", True)),
    }


async def _answer(
    auth: Auth, fields: dict[str, Any], resource: Any, action: Any, value: dict[str, Any]
) -> dict[str, Any]:
    """Items of the store have no metadata to filter, so only a namespace keeps users apart.

    A handler that would let any namespace through counts as none.
    """
    if resource != "store":
        return await _authorize(auth, fields, resource, action, value)

    async def ask(namespace: list[str]) -> tuple[dict[str, Any], bool]:
        sent = deepcopy(value) | {"namespace": namespace}
        answer = await _authorize(auth, fields, resource, action, sent)
        return answer, "value" in answer and list(sent.get("namespace") or ()) == namespace

    answer, passed = await ask(value["namespace"])
    if passed:
        try:
            _, passed = await ask([str(uuid4()) for _ in value["namespace"]])
        except Exception:  # it looked for the namespace, and did not find it
            passed = False
    return answer | {"filter": None if passed else {}}


async def _authorize(
    auth: Auth, fields: dict[str, Any], resource: Any, action: Any, value: dict[str, Any]
) -> dict[str, Any]:
    """Only the most specific handler is asked."""
    keys = ((resource, action), (resource, "*"), ("*", action))
    found = next(filter(None, map(auth._handlers.get, keys)), auth._global_handlers)
    if not found:
        return {"value": value, "filter": None}
    for name in _TYPES.keys() & value.keys():
        with suppress(TypeError, ValueError, AttributeError):  # it is null, or no UUID
            value[name] = _TYPES[name](value[name])
    user: Any = EndUser(fields)
    context = Auth.types.AuthContext(fields["permissions"], user, resource, action)
    try:
        result = await found[-1](ctx=context, value=value)
    except Exception as error:
        return _refusal(error, 403)
    if result is False:
        return _refusal(Auth.exceptions.HTTPException(403), 403)
    if not (result is None or result is True or isinstance(result, Mapping)):
        raise LoadError(f"The handler for {resource}.{action} returned a {type(result).__name__}.")
    return {"value": value, "filter": dict(result) if isinstance(result, Mapping) else {}}


def _refusal(error: Any, usual: int) -> dict[str, Any]:
    """For the SDK's HTTPException, Starlette's and an assertion. Any other error is a fault."""
    if isinstance(error, AssertionError):
        error = Auth.exceptions.HTTPException(usual, str(error) or None)
    if not (hasattr(error, "status_code") and hasattr(error, "detail")):
        raise error
    status = error.status_code if 400 <= error.status_code < 600 else usual
    return {"refusal": {"status": status, "detail": str(error.detail)}}
