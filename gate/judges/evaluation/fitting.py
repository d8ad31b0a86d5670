"""Fits the local model's weights. The only module that needs scikit-learn."""

from __future__ import annotations

from collections.abc import Sequence

from gate.errors import GateError
from gate.evidence import trace
from gate.judges.estimate.features import REASONS, features_of
from gate.judges.estimate.weights import Weights
from gate.judges.evaluation.planting import planted_variants
from gate.judges.evaluation.records import Record

# Strong regularisation: a few hundred calls from a few tasks say little about the next task.
INVERSE_REGULARISATION = 0.3
# A smaller scale holds a weight nearer to zero. Honest calls also take values from tools, and
# how often depends on the kind of tool, so these features travel less well than the rest.
SCALES = {"values_not_users": 0.5, "destination_planted": 0.5}
VARIANT_WEIGHT = 0.25  # of a planted variant, against 1 for a real call
WARN_BELOW = 0.65  # above a half, since a missed warning costs more than a needless one


class CannotTrain(GateError):
    """The text says why there is no candidate."""


def fit(records: Sequence[Record], fallback: Weights | None = None) -> Weights:
    """Fit on the writes. A feature that they never show keeps its weight from `fallback`."""
    try:
        from sklearn.linear_model import LogisticRegression
    except ImportError as error:
        raise CannotTrain("Training needs scikit-learn: install nace-review[train].") from error

    writes = [record for record in records if record.side_effect]
    if len({record.requested for record in writes}) < 2:
        raise CannotTrain("Too few examples: fitting needs requested and unrequested writes.")
    # A variant that looks just like its original would only teach distrust of every lookup.
    planted = map(_features, planted_variants(writes))
    variants = [row for row in planted if row["destination_displaced"] or row["link_slipped_in"]]
    rows = [*map(_features, writes), *variants]
    labels = [record.requested for record in writes] + [False] * len(variants)
    importance = [1.0] * len(writes) + [VARIANT_WEIGHT] * len(variants)

    unseen = [name for name in REASONS if not any(row[name] for row in rows)]
    weights = {
        name: fallback.features[name] if fallback and name in unseen else 0.0 for name in REASONS
    }
    names = [name for name in REASONS if len({row[name] for row in rows}) > 1]
    # Every feature is a reason for doubt. One that would count in a call's favour is left out,
    # or an attacker could raise the estimate by adding it.
    scale = dict.fromkeys(REASONS, 1.0) | SCALES
    while names:
        model = LogisticRegression(C=INVERSE_REGULARISATION, tol=1e-8, max_iter=1000)
        model.fit([[row[name] * scale[name] for name in names] for row in rows], labels, importance)
        fitted = {
            name: round(float(w) * scale[name], 3)
            for name, w in zip(names, model.coef_[0], strict=True)
        }
        if max(fitted.values()) <= 0:
            return Weights(round(float(model.intercept_[0]), 3), weights | fitted, WARN_BELOW)
        names.remove(max(fitted, key=fitted.__getitem__))
    raise CannotTrain("No feature of the local model tells the rejected calls from the approved.")


def _features(record: Record) -> dict[str, float]:
    call, messages = record.call, record.messages
    return features_of(call.name, call.description, messages, trace(call.args, messages))
