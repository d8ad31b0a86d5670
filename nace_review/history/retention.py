"""Removes the content of threads that finished long ago. Rulings and decisions stay."""

from __future__ import annotations

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from nace_review import db
from nace_review.accounts.actor import SYSTEM
from nace_review.audit import actions as audit
from nace_review.history import listing
from nace_review.runs.models import ACTIVE, Blob, Brief, Call, Interrupt, Line, Mark, Run, Thread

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
    if not listing.take_turn():
        return False
    unused = Thread.objects.filter(~Exists(_in_use(cutoff, "id")), purged_at=None)
    threads = list(unused.filter(id__in=thread_ids).values_list("id", flat=True))
    if not threads:
        return True
    runs = list(Run.objects.filter(thread__in=threads).values_list("id", flat=True))
    calls = Call.objects.filter(run__in=runs)
    for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
        db.query(f"DELETE FROM {table} WHERE thread_id = ANY(%s)", [threads])
    Blob.objects.filter(thread__in=threads).delete()
    Line.objects.filter(thread__in=threads).delete()
    Brief.objects.filter(call__in=calls).delete()
    calls.update(args={}, edited_args=None, search="", result=None, outcome=None)
    calls.filter(marked=Mark.SAMPLED).update(marked="")  # nothing is left to look at
    Interrupt.objects.filter(run__in=runs).update(
        value=None, answer=None, response_schema=None, error=""
    )
    Run.objects.filter(id__in=runs).update(
        input=None, context=None, said=[], output=None, error="", traceback=""
    )
    Thread.objects.filter(id__in=threads).update(purged_at=timezone.now())
    listing.copy(list(calls.values_list("id", flat=True)))
    audit.record("threads.purged", actor=SYSTEM.name, subject="retention", threads=threads)
    return True
