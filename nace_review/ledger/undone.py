"""Writes that a fork or a rollback took out of a conversation. What they did is still done."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime

from django.db.models import Q

from gate.core.call import Call
from gate.core.ledger import Execution
from gate.core.verdict import Action, Basis, Ruling
from nace_review.ledger import models
from nace_review.runs.models import Run


def writes_since(threads: Collection[str], moment: datetime) -> list[str]:
    """Their ids, for `Run.undoes`. A held call may start long after it was made."""
    own = Run.objects.filter(thread__in=threads).values("id")
    children = Run.objects.filter(as_child__routing__run__thread__in=threads).values("id")
    calls = models.Call.objects.filter(run__in=own.union(children), read_only=False)
    later = calls.filter(Q(created_at__gte=moment) | Q(started_at__gte=moment))
    return list(map(str, later.exclude(execution=Execution.NOT_RUN).values_list("id", flat=True)))


class Undone:
    """Make it on a database thread, from all the runs of a thread."""

    def __init__(self, runs: Collection[Run] = ()) -> None:
        ids = {key for run in runs for key in run.undoes or ()}
        self._rows: list[models.Call] = []
        self._repeats: list[models.Call] = []
        if ids:
            calls = models.Call.objects.only("name", "likeness", "execution", "follows")
            self._rows = list(calls.filter(id__in=ids).order_by("-id"))
            self._repeats = list(calls.filter(run__in=[run.id for run in runs], follows__in=ids))

    def ask(self, call: Call, own: Iterable[models.Call]) -> Ruling | None:
        """A model words its call anew, so any call of that tool asks, until a person has let one
        run. The very same call asks even after that."""
        if not (rows := [row for row in self._rows if row.name == call.name]):
            return None
        ran = [each for each in (*self._repeats, *own) if each.execution != Execution.NOT_RUN]
        for row in sorted(rows, key=lambda row: row.likeness != call.likeness):
            same = row.likeness == call.likeness
            repeats = [each for each in ran if each.follows_id == row.id]
            if not any(not same or each.likeness == call.likeness for each in repeats):
                how = "repeats" if same else "may repeat"
                reason = (
                    f"It {how} an earlier call of {row.name} (outcome: {row.execution}), "
                    "which a fork or a rollback took out of the conversation."
                )
                return Ruling(Action.ASK, Basis.REPLAY, reason, row.id)
        return None
