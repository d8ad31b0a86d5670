"""The numbers of the local model, as JSON holds them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gate.judges.estimate import features as by_words
from gate.judges.estimate import meaning

# A format is a set of features. A new one is added when any feature's meaning changes.
WORDS, MEANING = 1, 2
REASONS = {WORDS: by_words.REASONS, MEANING: meaning.REASONS}
_SHIPPED = {WORDS: "weights.json", MEANING: "weights-encoder.json"}
_LARGEST = 50


@dataclass(frozen=True, slots=True)
class Weights:
    bias: float
    features: Mapping[str, float]
    warn_below: float
    format: int = WORDS

    @property
    def needs_encoder(self) -> bool:
        return self.format == MEANING

    @property
    def reasons(self) -> Mapping[str, str]:
        return REASONS[self.format]

    @staticmethod
    def shipped(*, encoder: bool) -> Weights:
        return _shipped(MEANING if encoder else WORDS)

    def probability(self, features: Mapping[str, float]) -> float:
        odds = self.bias + sum(weight * features[name] for name, weight in self.features.items())
        return 1 / (1 + math.exp(-odds))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "bias": self.bias,
            "features": dict(self.features),
            "warn_below": self.warn_below,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> Weights:
        """None gives the shipped weights for words. Raises ValueError for anything unusable."""
        if data is None:
            return _shipped(WORDS)
        features, number = data.get("features"), data.get("format")
        if number not in (WORDS, MEANING) or not isinstance(features, dict):
            raise ValueError("weights must be in format 1 or 2, as `judge fit` writes them")
        if features.keys() != (names := REASONS[number]).keys():
            raise ValueError(f"weights must have exactly these features: {', '.join(names)}")
        return cls(
            bias=_number("bias", data.get("bias"), -_LARGEST, _LARGEST),
            features={name: _number(name, features[name], -_LARGEST, 0) for name in names},
            warn_below=_number("warn_below", data.get("warn_below"), 0, 1),
            format=number,
        )


def _number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise ValueError(f"the weight {name} must be a number from {low} to {high}")
    return float(value)


@cache
def _shipped(number: int) -> Weights:
    return Weights.from_json(json.loads(Path(__file__).with_name(_SHIPPED[number]).read_bytes()))
