"""Lays a graph out in rows, from its start down, for a template to draw as SVG."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

MAX_NODES = 80
MAX_LABEL = 44
HEIGHT, ROW, GAP, MARGIN, LANE = 30, 70, 24, 8, 12
LETTER = 7.3  # the width of one, in the picture's monospaced font
_ENDS = {"__start__": "start", "__end__": "end"}


@dataclass(frozen=True)
class Box:
    label: str
    is_end: bool
    row: int
    middle: int
    width: int

    @property
    def left(self) -> int:
        return self.middle - self.width // 2

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def top(self) -> int:
        return MARGIN + self.row * ROW

    @property
    def centre(self) -> int:
        return self.top + HEIGHT // 2


@dataclass(frozen=True)
class Arrow:
    path: str
    conditional: bool
    words: str


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]

    @property
    def branches(self) -> bool:
        return any(arrow.conditional for arrow in self.arrows)


def draw(outline: dict[str, Any] | None) -> Picture | None:
    if not outline or not 0 < len(outline["nodes"]) <= MAX_NODES:
        return None
    rows = _rows(outline["nodes"], [(start, end) for start, end, _ in outline["edges"]])
    spans = [sum(_width(name) + GAP for name in row) - GAP for row in rows]
    boxes: dict[str, Box] = {}
    for number, (row, span) in enumerate(zip(rows, spans, strict=True)):
        left = MARGIN + (max(spans) - span) // 2
        for name in row:
            width = _width(name)
            boxes[name] = Box(_label(name), name in _ENDS, number, left + width // 2, width)
            left += width + GAP
    arrows, lanes, edge = [], dict[str, int](), MARGIN + max(spans) + LANE
    for start, end, conditional in outline["edges"]:
        source, target = boxes[start], boxes[end]
        if source is target:
            path = f"M{source.right} {source.centre - 8} c26 -8 26 24 0 16"
        elif abs(target.row - source.row) == 1:
            path = _between_rows(source, target)
        else:  # arrows to one node share a lane, clear of every box
            path = _round_the_side(source, target, lanes.setdefault(end, edge + LANE * len(lanes)))
        verb = "may go" if conditional else "goes"
        arrows.append(Arrow(path, conditional, f"{source.label} {verb} to {target.label}"))
    width = max(lanes.values(), default=edge + 4) + MARGIN
    return Picture(width, boxes[rows[-1][0]].top + HEIGHT + 3 * MARGIN, [*boxes.values()], arrows)


def _rows(nodes: list[str], edges: list[tuple[str, str]]) -> list[list[str]]:
    """Each node by its distance from the start. Those that no edge reaches come last."""
    rows, left = [nodes[:1]], nodes[1:]
    while left:
        reached = {end for start, end in edges if start in rows[-1]}
        rows.append([name for name in left if name in reached] or left[:1])
        left = [name for name in left if name not in rows[-1]]
    return rows


def _between_rows(source: Box, target: Box) -> str:
    """An arrow back up meets the upper box off its middle, clear of the arrows that leave it."""
    upper, lower = sorted((source, target), key=lambda box: box.row)
    x1, y1, x2, y2 = upper.middle, upper.top + HEIGHT, lower.middle, lower.top
    if source is lower:
        shift = -20 if x2 <= x1 else 20
        x1, y1, x2, y2 = x2 + shift, y2, x1 + shift, y1
    y = (y1 + y2) // 2
    return f"M{x1} {y1} C{x1} {y} {x2} {y} {x2} {y2}"


def _round_the_side(source: Box, target: Box, lane: int) -> str:
    out, back = source.top + HEIGHT, target.top
    leaving, entering = source.right - 10, target.right - 10
    return f"M{leaving} {out} V{out + 10} H{lane} V{back - 14} H{entering} V{back}"


def _label(name: str) -> str:
    return _ENDS.get(name) or (name if len(name) <= MAX_LABEL else f"{name[: MAX_LABEL - 1]}…")


def _width(name: str) -> int:
    return max(round(len(_label(name)) * LETTER) + 24, 64)
