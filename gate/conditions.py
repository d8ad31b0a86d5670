"""A rule's condition on the arguments, in CEL."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from gate.call import Call

_NAMES = {"args", "tool"}
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_BINDING_MACROS = {"all", "exists", "exists_one", "map", "filter"}


@lru_cache(maxsize=4096)
def _program(source: str) -> Any:
    import cel  # slow to import, and most policies have no condition

    return cel.compile(source)


def check_condition(source: str) -> None:
    """Raises ValueError, with the cause, for a condition that could never be evaluated."""
    program = _program(source)
    # The library lists a macro's own variable (`x` in `list.all(x, ...)`) with the free ones.
    tight = "".join(source.split())
    unknown = [
        name
        for name in sorted(set(program.variables()) - _NAMES - _TYPES)
        if not any(f".{macro}({name}," in tight for macro in _BINDING_MACROS)
        and not name.startswith("@")
    ]
    if unknown:
        raise ValueError(f"unknown name {unknown[0]!r}; did you mean args.{unknown[0]}?")


def holds(source: str, call: Call) -> bool | None:
    """None if the condition failed to run, or gave something other than true or false."""
    try:
        result = _program(source).execute({"args": call.args, "tool": call.name})
    except Exception:
        return None
    return result if isinstance(result, bool) else None
