"""Cross-validation of the local model, leaving out one source at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gate.core.policy import Local, Policy
from gate.judges.encoder import Encoder
from gate.judges.evaluation.fitting import fit
from gate.judges.evaluation.planting import planted_variants
from gate.judges.evaluation.records import Record
from gate.judges.evaluation.report import report
from gate.judges.evaluation.trials import trial_of
from gate.training import CannotTrain


def cross_validate(records: Sequence[Record], encoder: Encoder | None) -> dict[str, Any]:
    """A report in which each record was scored by weights fitted without its source."""
    trials, planted = [], []
    sources = sorted({record.source for record in records})
    if len(sources) < 2:
        raise CannotTrain("Cross-validation needs records with at least two values of `source`.")
    for source in sources:
        weights = fit([record for record in records if record.source != source], encoder).to_json()
        left_out = [record for record in records if record.source == source]
        policy = Policy(local=Local(weights=weights))
        trials += [trial_of(record, policy, None) for record in left_out]
        # The laxest threshold there is, so that only the fixed guards stand in the way.
        lax = Policy(local=Local(weights=weights | {"warn_below": 0}, allow_at=0))
        planted += [
            (trial_of(variant, policy, None).warned, trial_of(variant, lax, None).allowed)
            for variant in planted_variants(left_out)
        ]
    return report(trials) | {
        "planted_variants": len(planted),
        "planted_variants_warned": sum(warned for warned, _ in planted),
        "planted_variants_allowed": sum(allowed for _, allowed in planted),
    }
