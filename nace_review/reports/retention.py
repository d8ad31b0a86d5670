"""Removes the content of threads that finished long ago. Rulings and decisions stay."""

from __future__ import annotations

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from nace_review.ledger.purging import purge_threads
from nace_review.reports import listing
from nace_review.runs.models import ACTIVE, Run, Thread

RUNS_READ = 2000
THREADS_PURGED = 50


def step(cutoff: datetime, after: UUID) -> UUID | None:
    """Purges a few threads, by the runs after that id. Says where to go on, or None at the end."""
    runs = Run.objects.filter(id__gt=after).order_by("id")
    end = runs.values_list("id", flat=True)[RUNS_READ : RUNS_READ + 1].first()
    due = (runs.filter(id__lte=end) if end else runs).filter(
        ~Exists(_in_use(cutoff, "thread")), finished_at__lt=cutoff, thread__purged_at=None
    )
    found = list(due.values_list("id", "thread_id")[:THREADS_PURGED])
    if found and not purge([thread for _, thread in found], cutoff):
        return after
    return found[-1][0] if len(found) == THREADS_PURGED else end


def _in_use(cutoff: datetime, thread: str) -> QuerySet[Run]:
    recent = Q(status__in=ACTIVE) | Q(finished_at=None) | Q(finished_at__gte=cutoff)
    return Run.objects.filter(recent, thread=OuterRef(thread))


@transaction.atomic
def purge(thread_ids: list[str], cutoff: datetime) -> bool:
    """Purges those that are still unused once they are locked. False: try again later."""
    # Runs first and then threads, as `retry_run` locks them.
    for rows in (
        Run.objects.filter(thread__in=thread_ids),
        Thread.objects.filter(id__in=thread_ids),
    ):
        list(rows.select_for_update(no_key=True).order_by("id").values_list("id"))
    if not listing.try_lock():
        return False
    unused = Thread.objects.filter(~Exists(_in_use(cutoff, "id")), purged_at=None)
    threads = list(unused.filter(id__in=thread_ids).values_list("id", flat=True))
    if threads:
        listing.copy(purge_threads(threads))
    return True
