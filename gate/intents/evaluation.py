"""How well a classifier does on labelled requests."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from gate.intents.classifier import IntentClassifier
from gate.intents.records import LabelledRequest


def evaluate(classifier: IntentClassifier, records: Sequence[LabelledRequest]) -> dict[str, Any]:
    """`exact_set` is the share of requests that get all of their intents and no other."""
    started = time.perf_counter()
    results = [classifier.classify(record.text) for record in records]
    seconds = time.perf_counter() - started
    pairs = [({*r.intents}, {*found.intents}) for r, found in zip(records, results, strict=True)]
    wanted = Counter(name for labels, _ in pairs for name in labels)
    given = Counter(name for _, found in pairs for name in found)
    hits = Counter(name for labels, found in pairs for name in labels & found)
    each = {
        name: {
            "precision": round(hits[name] / max(given[name], 1), 4),
            "recall": round(hits[name] / max(wanted[name], 1), 4),
            "f1": round(2 * hits[name] / (wanted[name] + given[name]), 4),
            "support": wanted[name],
        }
        for name in sorted(wanted | given)
    }
    return {
        "requests": len(records),
        "exact_set": _mean([a == b for a, b in pairs]),
        "macro_f1": _mean([figures["f1"] for figures in each.values()]) or 0.0,
        "exact_set_single": _mean([a == b for a, b in pairs if len(a) == 1]),
        "exact_set_several": _mean([a == b for a, b in pairs if len(a) > 1]),
        "exact_set_out_of_scope": _mean([a == b for a, b in pairs if not a]),
        "exact_set_when_sure": _mean(
            [a == b for (a, b), found in zip(pairs, results, strict=True) if found.sure]
        ),
        "unsure": _mean([not found.sure for found in results]),
        "threshold": classifier.threshold,
        "requests_per_second": round(len(records) / seconds, 1),
        "intents": each,
    }


def _mean(values: Sequence[float]) -> float | None:
    return round(fmean(values), 4) if values else None
