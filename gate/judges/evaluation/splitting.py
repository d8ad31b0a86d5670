"""Divides labelled calls into those to learn from and those to test on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from gate import training
from gate.core.values import digest
from gate.judges.evaluation.records import Record
from gate.training import CannotTrain, Split

MIN_EXAMPLES = 10  # writes of a label, in each part

Counts = Counter[tuple[bool, bool]]  # of writes, by whether held out and whether requested


def is_held_out(record: Record) -> bool:
    return training.is_held_out(record.source, record.thread)


def shortage(counts: Counts, *, needs_rejections: bool) -> str:
    """Why these are too few to train on, if they are."""
    labels = {True: "approved", False: "rejected"} if needs_rejections else {True: "approved"}
    if all(counts[part, label] >= MIN_EXAMPLES for part in (False, True) for label in labels):
        return ""
    learn, test = (
        " and ".join(f"{counts[part, label]} {word}" for label, word in labels.items())
        for part in (False, True)
    )
    return (
        f"Too few examples: {learn} to learn from, and {test} in other threads to test on. "
        f"Training needs {MIN_EXAMPLES} writes for each."
    )


def split(records: Iterable[Record], *, needs_rejections: bool = True) -> Split[Record]:
    """Raises CannotTrain if either part has too few examples."""
    listed = list(records)
    distinct: dict[tuple[str, str, str], Record] = {}
    # Where copies disagree, the rejection stands.
    for record in sorted(listed, key=lambda r: (r.requested and not r.keep_asking, r.id)):
        distinct.setdefault((record.source, record.thread, record.content), record)
    ordered = sorted(distinct.items())
    counts = Counter((is_held_out(r), r.requested) for _, r in ordered if r.side_effect)
    if why := shortage(counts, needs_rejections=needs_rejections):
        raise CannotTrain(why)
    return Split(
        [record for _, record in ordered if not is_held_out(record)],
        [record for _, record in ordered if is_held_out(record)],
        digest([(key, record.requested, record.side_effect) for key, record in ordered]),
        len(listed) - len(ordered),
    )
