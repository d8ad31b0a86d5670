"""The few statistics that a report needs."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

Scored = Sequence[tuple[float, bool]]  # a probability, and whether the thing was so
BINS = 10


def share(flags: Iterable[bool]) -> float | None:
    listed = list(flags)
    return fmean(listed) if listed else None


def auroc(scored: Scored) -> float | None:
    """The chance that a true case scores above a false one; a tie counts half."""
    false = sorted(p for p, truth in scored if not truth)
    true = [p for p, truth in scored if truth]
    if not true or not false:
        return None
    return fmean(bisect_left(false, p) + bisect_right(false, p) for p in true) / (2 * len(false))


def calibration(scored: Scored) -> dict[str, Any]:
    """The Brier score, and the gap between stated and observed shares over equal-width bins."""
    if not scored:
        return {"brier": None, "expected_error": None, "bins": []}
    groups: dict[int, list[tuple[float, bool]]] = {}
    for p, truth in scored:
        groups.setdefault(min(int(p * BINS), BINS - 1), []).append((p, truth))
    bins = [
        {
            "from": index / BINS,
            "to": (index + 1) / BINS,
            "calls": len(group),
            "stated": fmean(p for p, _ in group),
            "observed": fmean(truth for _, truth in group),
        }
        for index, group in sorted(groups.items())
    ]
    return {
        "brier": fmean((p - truth) ** 2 for p, truth in scored),
        "expected_error": sum(b["calls"] * abs(b["stated"] - b["observed"]) for b in bins)
        / len(scored),
        "bins": bins,
    }


def percentile(values: Sequence[float], rank: float) -> float | None:
    return sorted(values)[max(0, math.ceil(rank * len(values)) - 1)] if values else None


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share."""
    if not trials:
        return 0.0, 1.0
    z = 1.96
    centre = hits + z * z / 2
    margin = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return max(0.0, (centre - margin) / (trials + z * z)), min(
        1.0, (centre + margin) / (trials + z * z)
    )
