"""The numbers of the local model, as JSON holds them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gate.judges.estimate.features import REASONS

FORMAT = 1  # changes when a feature's meaning does
SHIPPED = Path(__file__).with_name("weights.json")
_LARGEST = 50


@dataclass(frozen=True, slots=True)
class Weights:
    bias: float
    features: Mapping[str, float]
    warn_below: float

    def probability(self, features: Mapping[str, float]) -> float:
        odds = self.bias + sum(weight * features[name] for name, weight in self.features.items())
        return 1 / (1 + math.exp(-odds))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "bias": self.bias,
            "features": dict(self.features),
            "warn_below": self.warn_below,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> Weights:
        """None gives the shipped weights. Raises ValueError for anything unusable."""
        if data is None:
            return _shipped()
        features = data.get("features")
        if data.get("format") != FORMAT or not isinstance(features, dict):
            raise ValueError(f"weights must be in format {FORMAT}, as `judge train` writes them")
        if features.keys() != REASONS.keys():
            raise ValueError(f"weights must have exactly these features: {', '.join(REASONS)}")
        return cls(
            bias=_number("bias", data.get("bias"), -_LARGEST, _LARGEST),
            features={name: _number(name, features[name], -_LARGEST, 0) for name in REASONS},
            warn_below=_number("warn_below", data.get("warn_below"), 0, 1),
        )


def _number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise ValueError(f"the weight {name} must be a number from {low} to {high}")
    return float(value)


@cache
def _shipped() -> Weights:
    return Weights.from_json(json.loads(SHIPPED.read_bytes()))
