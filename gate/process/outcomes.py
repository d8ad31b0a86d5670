"""How a tool ended, stored so that a replay can end the same way without running it."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import reduce
from typing import Any

from langgraph.errors import ParentCommand
from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from gate.core.ledger import Execution, Outcome
from gate.core.values import plain
from gate.errors import Unstorable
from gate.process.serde import Serde

_UNSTORABLE = (TypeError, ValueError, RecursionError)


def pack(outcome: Outcome, serde: Serde) -> bytes | None:
    """A result that can't be stored is a fault only if a replay comes to need it."""
    ended = outcome.execution in (Execution.SUCCEEDED, Execution.FAILED)
    if not (ended or outcome.result):
        return None
    if outcome.too_large:
        return b"lost  it is too large"
    error = outcome.error if ended else None
    value: Any
    if isinstance(error, ParentCommand):
        form, value = "command", error.args[0]
    elif error:
        kind_of = [type(error).__module__, type(error).__qualname__]
        form, value = "error", [*kind_of, str(error), _details(error, serde)]
    else:
        form, value = "result", outcome.result
    try:
        kind, data = serde.dumps_typed(value)
    except _UNSTORABLE as fault:
        form, kind, data = "lost", "", str(fault).encode(errors="replace")
    return b"%s %s %s" % (form.encode(), kind.encode(), data)


def is_lost(packed: bytes) -> bool:
    return packed.startswith(b"lost ")


def unpack(packed: bytes, execution: Execution, serde: Serde) -> Outcome:
    form, kind, data = packed.split(b" ", 2)
    if is_lost(packed):
        raise Unstorable(f"a tool's result, which must not be made twice ({data.decode()})")
    value = serde.loads_typed((kind.decode(), data))
    if form == b"command":
        return Outcome(execution, error=ParentCommand(value))
    if form == b"error":
        return Outcome(execution, error=_rebuilt(*value))
    return Outcome(execution, value)


def _details(error: BaseException, serde: Serde) -> dict[str, Any]:
    """What a handler may read from the error, as far as that can be stored."""
    if isinstance(error, ValidationError):
        lines = [[e["type"], e["msg"], e["loc"], plain(e["input"])] for e in error.errors()]
        return {"title": error.title, "lines": lines}
    names = ["args", *(["errno", "strerror", "filename"] if isinstance(error, OSError) else [])]
    details = {}
    for name in (*names, *vars(error)):
        with suppress(*_UNSTORABLE):
            serde.dumps_typed(value := getattr(error, name))
            details[name] = value
    return details


def _rebuilt(module: str, name: str, message: str, details: Any = None) -> BaseException:
    """An error that the same handlers catch, with the same text, whatever its constructor takes."""
    try:
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        if kind is ValidationError:  # which can't be subclassed
            lines: Any = [
                {"type": PydanticCustomError(code, text), "loc": tuple(place), "input": given}
                for code, text, place, given in details["lines"]
            ]
            return ValidationError.from_exception_data(details["title"], lines)
        twin: type[BaseException] = type(kind.__name__, (kind,), {"__str__": lambda self: message})
        error = twin.__new__(twin, message)
    except (KeyError, AttributeError, TypeError):
        return RuntimeError(f"{name}: {message}")
    for attribute, value in (details or {}).items():
        with suppress(AttributeError):
            setattr(error, attribute, value)
    return error
