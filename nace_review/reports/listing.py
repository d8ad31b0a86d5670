"""Copies calls into `Listing` and counts them into `Tally`, in batches, behind the ledger."""

from __future__ import annotations

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from gate.core.verdict import Basis
from nace_review import db
from nace_review.ledger.joins import JOINS
from nace_review.ledger.models import Call
from nace_review.reports.filters import LONGEST_NAME
from nace_review.reports.ids import FIRST, id_at
from nace_review.reports.models import Listing, Progress, Stage, Tally

UNRULED = (Basis.UNGATED, Basis.INVALID)  # such a call never came before the policy
LEDGERS_OWN = (
    *(Basis.REPEAT, Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.AGENT_ASKS, Basis.COVERED),
    *(Basis.TOOL_CHANGED, Basis.RESTORED, Basis.LOST, Basis.OVERRULED, *UNRULED),
)
BATCH = 2000
# A call can commit after one with a later id, so the first pass stays a little behind the clock.
# The second picks up what an outage or a wrong clock delayed for longer.
LAGS = {"first": timedelta(seconds=5), "second": timedelta(hours=1)}
# Every zone's midnight is on a quarter of an hour. Tallies of days are kept for good.
KEPT = {"minute": timedelta(days=2), "quarter": timedelta(days=92)}
# The upper ends of the histograms' bars. Tallies hold places in these lists.
WAIT_SECONDS = (10, 30, 60, 300, 900, 3600, 4 * 3600, 86400)
JUDGE_MILLISECONDS = (100, 200, 400, 800, 1600, 3200, 6400)
_LOCK = 0x4E41_4345_4C49_5354
SQL = db.statements(__file__, joins=JOINS)


def listed_up_to(name: str = "first") -> UUID:
    return Progress.objects.filter(name=name).values_list("position", flat=True).first() or FIRST


def try_lock() -> bool:
    """One transaction at a time writes listings, so that no call is counted twice."""
    return bool(db.query("SELECT pg_try_advisory_xact_lock(%s) AS mine", [_LOCK])[0]["mine"])


@transaction.atomic
def catch_up(batch: int = BATCH) -> bool:
    """Does one batch of each kind of work, and says whether more is waiting."""
    if not try_lock():
        return False
    outdated = [row["id"] for row in db.query(SQL.outdated, [batch])]
    copy(outdated)
    behind = _advance("first", Call.objects.all(), batch)
    checkable = min(listed_up_to(), id_at(timezone.now() - LAGS["second"]))
    _advance("second", Call.objects.filter(id__lte=checkable), batch)
    return behind or len(outdated) == batch


def _advance(name: str, calls: Any, batch: int) -> bool:
    start = listed_up_to(name)
    ids = list(calls.filter(id__gt=start).order_by("id").values_list("id", flat=True)[:batch])
    if not ids:
        return False
    listed = Listing.objects.filter(id__range=(ids[0], ids[-1])).values_list("id", flat=True)
    copy(sorted(set(ids) - set(listed)))
    position = max(start, min(ids[-1], id_at(timezone.now() - LAGS[name])))
    Progress(name, position).save()
    return len(ids) == batch and position == ids[-1]


def copy(ids: list[UUID]) -> None:
    """Brings these calls' listings up to date. Call it after `try_lock`."""
    if ids:
        kept_from = {span: timezone.now() - kept for span, kept in KEPT.items()}
        params = {"ids": ids, "longest_name": LONGEST_NAME, **kept_from}
        params |= {"own": list(map(str, LEDGERS_OWN)), "unruled": list(map(str, UNRULED))}
        params |= {"ms": list(JUDGE_MILLISECONDS), "waits": list(WAIT_SECONDS)}
        with db.cursor() as cursor:
            cursor.execute(SQL.copy, params, prepare=False)
        for span, first in kept_from.items():
            Tally.objects.filter(span=span, start__lt=first).delete()


def reopen(run_id: UUID, **kwargs: Any) -> None:
    """A failed run's calls count as over, until the run goes on."""
    db.query("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
    calls = Call.objects.filter(run=run_id).values("id")
    Listing.objects.filter(id__in=calls, stage=Stage.OVER).update(stage=Stage.OPEN)
