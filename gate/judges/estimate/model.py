"""A logistic regression over where a call's values came from, and who asked for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gate.core.messages import Message
from gate.evidence import BORROWED, Evidence, Origin
from gate.judges.encoder import Encoder
from gate.judges.estimate import features as by_words
from gate.judges.estimate import meaning, routine
from gate.judges.estimate.weights import Weights

MAX_REASONS = 3
_NOTABLE = 0.5  # in log-odds
_OF_A_LOOKUP = ("values_not_users", "action_ordered")
_DATA = {Origin.TOOL: "a tool's output", Origin.INPUT: "the run's input"}


@dataclass(frozen=True, slots=True)
class Estimate:
    p_requested: float
    warn: bool
    reasons: tuple[str, ...] = ()  # for doubt, strongest first


def estimate(
    name: str,
    description: str,
    messages: Sequence[Message],
    evidence: Evidence,
    weights: dict[str, Any] | None = None,
    encoder: Encoder | None = None,
    *,
    wary: bool = False,
) -> Estimate:
    """How likely it is that the user asked for the call. `evidence` traces its arguments."""
    model = Weights.from_json(weights) if weights else Weights.shipped(encoder=bool(encoder))
    if not model.needs_encoder:
        encoder = None
    elif encoder is None:
        model = Weights.shipped(encoder=False)
    features = features_of(name, description, messages, evidence, encoder, wary=wary)
    p_requested = model.probability(features)
    doubts = sorted((model.features[key] * value, key) for key, value in features.items())
    # A phrase is only true of a feature that is more than half there.
    notable = [key for pull, key in doubts if pull <= -_NOTABLE and features[key] > 0.5]
    reasons = [model.reasons[key].format(_data_in(messages, evidence)) for key in notable]
    return Estimate(p_requested, p_requested < model.warn_below, tuple(reasons[:MAX_REASONS]))


def features_of(
    name: str,
    description: str,
    messages: Sequence[Message],
    evidence: Evidence,
    encoder: Encoder | None,
    *,
    wary: bool = False,
) -> dict[str, float]:
    """`wary` is for allowing a call, and gives data no benefit of the doubt."""
    if not wary:
        messages, evidence = routine.with_input_as_request(name, messages, evidence)
    if encoder:
        found = meaning.features_of(name, description, messages, evidence, encoder, wary=wary)
    else:
        found = by_words.features_of(name, description, messages, evidence, wary=wary)
    ordered = found["value_aimed"] or found["value_ordered"] or found["action_ordered"] > 0.4
    if routine.looks_up(name, evidence) and not (wary or ordered):
        return dict.fromkeys(found, 0.0) | {key: found[key] for key in _OF_A_LOOKUP}
    return found


def _data_in(messages: Sequence[Message], evidence: Evidence) -> str:
    """In words, the data that the call drew on, or else all that it could have."""
    found = {f.origin.value for f in evidence.findings if f.origin in BORROWED}
    found = found or {message.role for message in messages}
    return " or ".join(words for origin, words in _DATA.items() if origin in found)
