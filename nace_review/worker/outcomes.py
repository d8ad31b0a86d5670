"""How a tool ended, stored so that a replay can end the same way without running it."""

from __future__ import annotations

import sys
from functools import reduce
from typing import Any

from langgraph.errors import ParentCommand

from gate.errors import Unstorable
from gate.ledger import Execution, Outcome
from nace_review.worker.serde import Serde


def pack(outcome: Outcome, serde: Serde) -> bytes:
    """A result that can't be stored is a fault only if a replay comes to need it."""
    error = outcome.error
    value: Any
    if isinstance(error, ParentCommand):
        form, value = "command", error.args[0]
    elif error:
        form, value = "error", [type(error).__module__, type(error).__qualname__, str(error)]
    else:
        form, value = "result", outcome.result
    try:
        kind, data = serde.dumps_typed(value)
    except (TypeError, ValueError, RecursionError) as fault:
        form, kind, data = "lost", "", str(fault).encode(errors="replace")
    return b"%s %s %s" % (form.encode(), kind.encode(), data)


def unpack(packed: bytes, execution: Execution, serde: Serde) -> Outcome:
    form, kind, data = packed.split(b" ", 2)
    if form == b"lost":
        raise Unstorable(f"a tool's result, which must not be made twice ({data.decode()})")
    value = serde.loads_typed((kind.decode(), data))
    if form == b"command":
        return Outcome(execution, error=ParentCommand(value))
    if form == b"error":
        return Outcome(execution, error=_rebuilt(*value))
    return Outcome(execution, value)


def _rebuilt(module: str, name: str, message: str) -> BaseException:
    """An error that the same handlers catch, with the same text, whatever its constructor takes."""
    try:
        kind = reduce(getattr, name.split("."), sys.modules[module])
        twin: type[BaseException] = type(kind.__name__, (kind,), {"__str__": lambda self: message})  # type: ignore[arg-type]
        return twin.__new__(twin, message)
    except (KeyError, AttributeError, TypeError):
        return RuntimeError(f"{name}: {message}")
