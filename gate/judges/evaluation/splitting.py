"""Divides labelled calls into those to learn from and those to test on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gate.core.values import digest
from gate.judges.evaluation.fitting import CannotTrain
from gate.judges.evaluation.records import Record

HELD_OUT_PERCENT = 40
MIN_EXAMPLES = 10  # writes of each label, in each part


@dataclass(frozen=True, slots=True)
class Split:
    training: list[Record]
    held_out: list[Record]
    digest: str  # of the records and their labels, in any order
    repeats: int  # records dropped as copies of another in their thread


def is_held_out(record: Record) -> bool:
    """Depends on the thread alone, so a record never changes sides as more arrive."""
    return int(digest(record.source, record.thread), 16) % 100 < HELD_OUT_PERCENT


def split(records: Iterable[Record]) -> Split:
    """Raises CannotTrain if either part has too few examples."""
    listed = list(records)
    distinct: dict[tuple[str, str, str], Record] = {}
    # Where copies disagree, the rejection stands.
    for record in sorted(listed, key=lambda record: record.requested):
        distinct.setdefault((record.source, record.thread, record.content), record)
    ordered = sorted(distinct.items())
    training = [record for _, record in ordered if not is_held_out(record)]
    held_out = [record for _, record in ordered if is_held_out(record)]
    counts = [
        sum(record.side_effect and record.requested is label for record in part)
        for part in (training, held_out)
        for label in (True, False)
    ]
    if min(counts) < MIN_EXAMPLES:
        raise CannotTrain(
            "Too few examples: there are {} approved and {} rejected writes to learn from, and {} "
            "and {} to test on. Each of the four must be at least {}.".format(*counts, MIN_EXAMPLES)
        )
    labels = [(key, record.requested, record.side_effect) for key, record in ordered]
    return Split(training, held_out, digest(labels), len(listed) - len(ordered))
