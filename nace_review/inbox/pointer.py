"""The point on the screen that a call would click."""

from __future__ import annotations

from typing import Any, NamedTuple

_HOLDERS = ("coordinate", "coordinates", "position", "point", "location", "action", "target")
MAX_PIXEL = 1_000_000


class Point(NamedTuple):
    x: float
    y: float


def click_point(value: Any) -> Point | None:
    """From `x` and `y`, or from a pair, as the usual computer-use tools name them."""
    if isinstance(value, list):
        numbers = [n for n in value if type(n) in (int, float) and abs(n) < MAX_PIXEL]
        return Point(*numbers) if len(numbers) == len(value) == 2 else None
    if not isinstance(value, dict):
        return None
    places = [[value.get("x"), value.get("y")], *(value.get(name) for name in _HOLDERS)]
    return next(filter(None, map(click_point, places)), None)
