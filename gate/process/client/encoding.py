"""A graph's values as the JSON that a client expects."""

from __future__ import annotations

import base64
import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt, Send
from pydantic import BaseModel

from gate.core.call import NO_END_USER
from gate.core.values import plain
from gate.masking.masker import MASK
from gate.process.end_user import EndUser

_orjson = import_module("orjson") if find_spec("orjson") else None  # a project may lack it


def encode(value: Any) -> bytes:
    if _orjson:
        options = _orjson.OPT_NON_STR_KEYS | _orjson.OPT_SERIALIZE_NUMPY
        with suppress(TypeError):  # a lone surrogate or a huge integer
            return bytes(
                _orjson.dumps(value, _simpler, options | _orjson.OPT_PASSTHROUGH_DATACLASS)
            )
    text = json.dumps(value, default=_simpler, ensure_ascii=False, skipkeys=True)
    finite = json.loads(text, parse_constant=lambda _: None)
    return json.dumps(finite, ensure_ascii=False).encode(errors="replace")


def as_json(value: Any) -> Any:
    return json.loads(encode(value))


def _simpler(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        return vars(value)
    if hasattr(value, "get_secret_value"):
        return MASK
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Interrupt):
        schema = {"response_schema": value.response_schema} if value.response_schema else {}
        return {"value": value.value, "id": value.id, **schema}
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if isinstance(value, BaseException):
        return {"error": type(value).__name__, "message": str(value)}
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, EndUser):  # in a config. Its other fields may be tokens.
        return {name: value[name] for name in NO_END_USER}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | set | frozenset | deque):
        return list(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return plain(value)
