"""A logistic regression over where a call's values came from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gate.evidence import Evidence, Origin
from gate.messages import Message


@dataclass(frozen=True, slots=True)
class Estimate:
    p_requested: float
    warn: bool
    reasons: tuple[str, ...] = ()


def estimate(
    name: str,
    description: str,
    args: Any,
    messages: Sequence[Message],
    evidence: Evidence,
    weights: dict[str, Any] | None = None,
) -> Estimate:
    origins = [finding.origin for finding in evidence.findings]
    from_user = origins.count(Origin.USER) / max(1, len(origins))
    p = 1 / (1 + math.exp(-(1 + 3 * from_user - 3 * bool(evidence.planted))))
    reasons = ("a destination came from a tool's output",) if evidence.planted else ()
    return Estimate(p, p < 0.5, reasons)
