"""Fits the local model's weights. The only module that needs scikit-learn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from gate.evidence import has_planted_destination, trace
from gate.judges.encoder import Encoder
from gate.judges.estimate.model import features_of
from gate.judges.estimate.weights import MEANING, REASONS, WORDS, Weights
from gate.judges.evaluation.planting import planted_variants
from gate.judges.evaluation.records import Record
from gate.training import CannotTrain

INVERSE_REGULARISATION = 1.0
VARIANT_WEIGHT = 0.5  # of a planted variant, against 1 for a real call
WARN_BELOW = 0.7  # above a half, since a missed warning costs more than a needless one


def fit(records: Sequence[Record], encoder: Encoder | None) -> Weights:
    """Fit on the calls that a keyless gate would hold."""
    try:
        from sklearn.linear_model import LogisticRegression
    except ImportError as error:
        raise CannotTrain("Fitting needs scikit-learn: install nace-review[train].") from error

    held = [r for r in records if r.side_effect or has_planted_destination(r.call.args, r.messages)]
    if len({record.requested for record in held}) < 2:
        raise CannotTrain("Too few examples: fitting needs requested and unrequested writes.")
    examples = [(record, _features(record, encoder), 1.0) for record in held]
    for variant in planted_variants(held):
        row = _features(variant, encoder)
        # A variant that looks just like its original would only teach distrust of every lookup.
        if row["destination_displaced"] or row["link_slipped_in"]:
            examples.append((variant, row, VARIANT_WEIGHT))
    rows, labels = [row for _, row, _ in examples], [r.requested for r, _, _ in examples]
    importance = _balanced([(record, weight) for record, _, weight in examples])

    number = MEANING if encoder else WORDS
    names = [name for name in REASONS[number] if len({row[name] for row in rows}) > 1]
    # Every feature is a reason for doubt. One that would count in a call's favour is left out,
    # or an attacker could raise the estimate by adding it.
    while names:
        model = LogisticRegression(C=INVERSE_REGULARISATION, tol=1e-8, max_iter=1000)
        model.fit([[row[name] for name in names] for row in rows], labels, importance)
        fitted = {name: round(float(w), 3) for name, w in zip(names, model.coef_[0], strict=True)}
        if max(fitted.values()) <= 0:
            weights = dict.fromkeys(REASONS[number], 0.0) | fitted
            return Weights(round(float(model.intercept_[0]), 3), weights, WARN_BELOW, number)
        names.remove(max(fitted, key=fitted.__getitem__))
    raise CannotTrain("No feature of the local model tells the rejected calls from the approved.")


def _balanced(examples: Sequence[tuple[Record, float]]) -> list[float]:
    """Many like calls of one tool say little more than a few. The two labels weigh the same."""
    groups = [(r.requested, r.source, r.call.name, weight) for r, weight in examples]
    sizes = Counter(groups)
    shares = [(group[0], group[-1] / sizes[group] ** 0.5) for group in groups]
    totals = {label: sum(s for of, s in shares if of is label) for label in (True, False)}
    return [share * totals[False] / totals[label] for label, share in shares]


def _features(record: Record, encoder: Encoder | None) -> dict[str, float]:
    call, messages = record.call, record.messages
    return features_of(call.name, call.description, messages, trace(call.args, messages), encoder)
