"""Whether an inner call only passes on what was approved for the tool that makes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gate.core.call import Call
from gate.core.values import canonical, same


def passes_on(approved: dict[str, Any], inner: Call) -> bool:
    """Each value that the outer tool gives is an approved one, under any name.

    A name that both tools use must keep its value. So must a flag, since true equals any true.
    """
    values = set(map(_spelt, _parts(approved)))

    def passed(value: Any) -> bool:
        if _spelt(value) in values:
            return True
        items = list(value.values()) if isinstance(value, dict) else value
        return isinstance(items, list) and bool(items) and all(map(passed, items))

    chosen = {k: v for k, v in inner.chosen.items() if v not in (None, [], {}) or k in approved}
    return any(map(passed, chosen.values())) and all(
        same(approved[key], value) if key in approved else passed(value)
        for key, value in chosen.items()
    )


def _spelt(value: Any) -> str:
    return canonical(int(value) if type(value) is float and value.is_integer() else value)


def _parts(value: Any) -> Iterator[Any]:
    """It and all that is in it, but for flags and blanks, which would match by chance."""
    if isinstance(value, bool) or value in (None, "", [], {}):
        return
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
