"""Scores a text for each intent, by kernel ridge regression over the examples' vectors.

A score is near 1 among an intent's examples, and near 0 far from them all. Fitting is one
inversion, which also gives each example's score as if it had been left out, to calibrate with.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy

from gate.intents.catalogue import Catalogue
from gate.judges.encoder import Encoder

SHARPNESS, RIDGE = 2.0, 0.05
MAX_EXAMPLES = 4000  # fitting takes their cube, so the largest intents keep only their latest
USUAL_THRESHOLD = 0.25
# Out of scope, unless the catalogue has examples like them.
COURTESIES = (
    *("hello", "hi there", "good morning", "dear team", "thanks", "thank you very much"),
    *("please", "if you can", "sorry to bother you", "that is all", "best regards", "okay"),
    *("i have a question", "can you help me", "first", "next", "i", "can you", "i need"),
)
_ALIKE = 0.6  # a cosine


class Scorer:
    def __init__(self, catalogue: Catalogue, encoder: Encoder) -> None:
        self._encoder = encoder
        examples = [(each.meaning, each.name) for each in catalogue.intents]
        texts, labels = zip(*examples, *_latest(catalogue.examples()), strict=True)
        vectors, courtesies = encoder.encode(texts), encoder.encode(COURTESIES)
        wanted = numpy.array(labels, object)[:, None] == numpy.array(catalogue.names, object)
        nearest = (courtesies @ vectors[wanted.any(axis=1)].T).max(axis=1)
        self._courtesies = courtesies[nearest < _ALIKE]
        self._vectors = numpy.vstack([vectors, self._courtesies])
        targets = numpy.pad(wanted.astype("f"), [(0, len(self._courtesies)), (0, 0)])
        kernel = self._kernel(self._vectors)
        kernel[numpy.diag_indices_from(kernel)] += RIDGE
        inverse = numpy.linalg.inv(kernel)
        self._weights = inverse @ targets
        left_out = targets - self._weights / inverse.diagonal()[:, None]
        own = slice(len(examples), len(texts))
        self.threshold = _calibrated(left_out[own], wanted[own])

    def _kernel(self, vectors: Any) -> Any:
        return numpy.expm1(SHARPNESS * (vectors @ self._vectors.T)) / float(numpy.expm1(SHARPNESS))

    def scores(self, texts: Sequence[str]) -> Any:
        """A row for each text, and a column for each intent."""
        return (self._kernel(self._encoder.encode(texts)) @ self._weights).clip(0, 1)

    def is_courtesy(self, text: str) -> bool:
        return bool((self._courtesies @ self._encoder.encode([text])[0] > _ALIKE).any())


def _latest(examples: list[tuple[str, str | None]]) -> list[tuple[str, str | None]]:
    later, ages = Counter[str | None](), []
    for _, label in reversed(examples):
        later[label] += 1
        ages.append(later[label])
    order = sorted(range(len(examples)), key=lambda place: ages[-1 - place])
    return [examples[place] for place in sorted(order[:MAX_EXAMPLES])]


def _calibrated(scores: Any, wanted: Any) -> float:
    """The threshold with the fewest mistakes. A few examples can't move it far from the usual."""
    right = wanted[numpy.arange(len(scores)), scores.argmax(axis=1)]
    tried = numpy.linspace(0.15, 0.5, 36)
    passes = 1 / (1 + numpy.exp((tried[:, None] - scores.max(axis=1)).clip(-1, 1) / 0.03))
    lost = (1 - passes[:, right]).sum(axis=1) / (right.sum() + 20)
    let_in = passes[:, ~right].sum(axis=1) / ((~right).sum() + 20)
    cost = 3 * lost + let_in + 10 * (tried - USUAL_THRESHOLD) ** 2
    return round(float(tried[cost.argmin()]), 2)
