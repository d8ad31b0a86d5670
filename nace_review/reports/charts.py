"""Stacked bars: the geometry that templates/insights/chart.html draws, and the table behind it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from gate.core.text import escaped
from nace_review.inbox.text import visible

LEFT, RIGHT, TOP, BASE = 44, 556, 8, 168
MOST_LABELS = 10


@dataclass(frozen=True)
class Series:
    name: str
    tone: str
    values: Sequence[int]

    @property
    def total(self) -> int:
        return sum(self.values)


@dataclass(frozen=True)
class Chart:
    title: str
    heading: str  # of the labels' column
    labels: Sequence[str]
    series: Sequence[Series]
    note: str = ""
    shares: bool = False  # every bar is as tall, and the table gives the first series' share

    @cached_property
    def columns(self) -> list[tuple[int, ...]]:
        return list(zip(*(each.values for each in self.series), strict=True))

    @property
    def total(self) -> int:
        return sum(each.total for each in self.series)

    @cached_property
    def _ticks(self) -> range:
        highest = 100 if self.shares else max(1, *map(sum, self.columns))
        unit = 10 ** max(0, math.floor(math.log10(highest / 4)))
        step = (
            25 if self.shares else next(n * unit for n in (1, 2, 5, 10) if 4 * n * unit >= highest)
        )
        return range(0, highest + step, step)

    def _height(self, value: float) -> float:
        return (BASE - TOP) * value / self._ticks[-1]

    def gridlines(self) -> Iterator[tuple[str, str]]:
        for tick in self._ticks:
            yield f"{BASE - self._height(tick):.1f}", f"{tick}%" if self.shares else _short(tick)

    def axis_labels(self) -> Iterator[tuple[str, str]]:
        count = len(self.labels)
        for at in range(count - 1, -1, -math.ceil(count / MOST_LABELS)):
            yield f"{LEFT + (at + 0.5) * (RIGHT - LEFT) / count:.1f}", self.labels[at]

    # Hundreds of bars and cells are several times quicker to write here than in a template.

    def bars(self) -> SafeString:
        bar = '<rect class="fill-{}" x="{}" y="{}" width="{}" height="{}"><title>{}</title></rect>'
        return format_html_join("", bar, self._bars())

    def _bars(self) -> Iterator[tuple[object, ...]]:
        slot = (RIGHT - LEFT) / len(self.labels)
        for at, (label, column) in enumerate(zip(self.labels, self.columns, strict=True)):
            y = float(BASE)
            for series, value in zip(self.series, column, strict=True):
                if value:
                    height = self._height(100 * value / sum(column) if self.shares else value)
                    y -= height
                    box = (LEFT + (at + 0.14) * slot, y, 0.72 * slot, height)
                    title = f"{escaped(label)}: {series.name.lower()} {value:,}"
                    yield series.tone, *(round(each, 1) for each in box), title

    def table_rows(self) -> SafeString:
        rows = []
        for label, column in zip(self.labels, self.columns, strict=True):
            cells = [f"{value:,}" for value in column]
            if self.shares:
                cells.append(f"{column[0] / sum(column):.0%}" if any(column) else "–")
            numbers = "".join(f'<td class="num">{cell}</td>' for cell in cells)
            rows.append(f'<tr><th scope="row">{visible(label)}</th>{numbers}</tr>')
        return SafeString("".join(rows))

    def rows(self) -> Iterator[list[tuple[str, str, str]]]:
        """For bars that lie on their side: each part's tone, start and width, in percent."""
        longest = max(1, *map(sum, self.columns))
        for column in self.columns:
            yield [
                (each.tone, f"{sum(column[:at]) / longest:.2%}", f"{column[at] / longest:.2%}")
                for at, each in enumerate(self.series)
            ]


def _short(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (1000, "k")):
        if number >= size:
            return f"{number / size:g}{letter}"
    return str(number)
