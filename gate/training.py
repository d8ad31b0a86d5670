"""The cycle that anything learnt from a team goes through: train, compare, promote.

A `Trainer` says what is learnt and what a win is. The cycle keeps the test honest.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gate.core.values import digest
from gate.errors import GateError

Example = TypeVar("Example")
Model = TypeVar("Model")

FORMAT = 1
HELD_OUT_PERCENT = 40


class BadRecords(GateError):
    """A file of labelled examples can't be used. The text names the file and the line."""


class CannotTrain(GateError):
    """The text says why there is no candidate."""


def is_held_out(*group: str) -> bool:
    """Depends on the group alone, so an example never changes sides as more arrive."""
    return int(digest(*group), 16) % 100 < HELD_OUT_PERCENT


@dataclass(frozen=True, slots=True)
class Split(Generic[Example]):
    training: list[Example]
    held_out: list[Example]
    digest: str  # of the examples and their labels, in any order
    repeats: int  # examples dropped as copies of another


class Trainer(ABC, Generic[Example, Model]):
    @abstractmethod
    def split(self, examples: Iterable[Example]) -> Split[Example]:
        """Raises CannotTrain if either part is too small."""

    @abstractmethod
    def learn(self, examples: Sequence[Example]) -> Model:
        """Raises CannotTrain if they teach nothing."""

    @abstractmethod
    def compare(self, model: Model, held_out: Sequence[Example]) -> dict[str, Any]:
        """Its figures beside those of what is live. Raises CannotTrain unless it wins."""

    @abstractmethod
    def describe(self, model: Model) -> dict[str, Any]:
        """What promoting it would change, as JSON."""

    def finish(self, tested: Model, examples: Sequence[Example]) -> Model:
        """The model to promote. A trainer may learn again here, from all the examples."""
        return tested

    def train(self, examples: Iterable[Example]) -> dict[str, Any]:
        """The artifact of a candidate that wins, for a person to promote."""
        data = self.split(examples)
        tested = self.learn(data.training)
        comparison = self.compare(tested, data.held_out)
        return {
            "format": FORMAT,
            **self.describe(self.finish(tested, [*data.training, *data.held_out])),
            "data": {
                "digest": data.digest,
                "training": len(data.training),
                "held_out": len(data.held_out),
                "repeats_dropped": data.repeats,
            },
            **comparison,
        }
