"""Where in a value a validator found fault, by dotted path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError, v1

from gate.core.values import clip

MAX_FAULTS = 20


def faults_of(error: BaseException, value: Any, root: str) -> dict[str, str]:
    """`error` was raised on parsing `value`. One that is not pydantic's is about the whole."""
    if not isinstance(error, ValidationError | v1.ValidationError):
        return {root: clip(str(error) or type(error).__name__, 300)}
    faults: dict[str, str] = {}
    for each in error.errors()[:MAX_FAULTS]:
        path = _path(each["loc"], value, missing=each["type"].endswith("missing"))
        message = each["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
        faults.setdefault(".".join([root, *path]), clip(message, 300))
    return faults


def as_lines(faults: dict[str, str]) -> str:
    return "\n".join(" ".join(f"{path}: {fault}".splitlines()) for path, fault in faults.items())


def from_lines(text: str) -> dict[str, str]:
    return {path: fault for path, _, fault in (line.partition(": ") for line in text.splitlines())}


def _path(location: Iterable[str | int], value: Any, *, missing: bool) -> list[str]:
    """Pydantic's location also names members of unions, which are no place in the value."""
    steps, path = list(location), []
    absent = [str(steps.pop())] if missing and steps else []
    for step in steps:
        places = range(len(value)) if isinstance(value, list) else value
        if isinstance(value, dict | list) and step in places:
            path.append(str(step))
            value = value[step]  # type: ignore[index]
    return path + absent
