"""Taking content out of the ledger. Rulings and decisions stay."""

from __future__ import annotations

from collections.abc import Sequence
from uuid import UUID

from django.db.models.functions import Least, Now
from django.utils import timezone

from gate.core.text import storable
from gate.core.values import as_text
from nace_review.accounts.actor import SYSTEM
from nace_review.audit import actions as audit
from nace_review.ledger.masking import masked_args
from nace_review.ledger.models import Brief, Call, Decision, Grant, Mark, Result, Spend, Standing
from nace_review.runs import contents
from nace_review.runs.models import Blob, Interrupt, Run, RunMessage, Thread
from nace_review.runs.signals import emptied
from nace_review.streams import log


def purge_threads(threads: list[str]) -> list[UUID]:
    """The caller has locked their runs, and then the threads. Gives the ids of their calls."""
    runs = list(Run.objects.filter(thread__in=threads).values_list("id", flat=True))
    calls = Call.objects.filter(run__in=runs)
    contents.delete_checkpoints(threads)
    log.purge(threads)
    Blob.objects.filter(thread__in=threads).delete()
    RunMessage.objects.filter(thread__in=threads).delete()
    Brief.objects.filter(call__in=calls).delete()
    Result.objects.filter(call__in=calls).update(shown=None, outcome=None, terms=None)
    Decision.objects.filter(call__in=calls).update(args=None)
    spent = Spend.objects.filter(call__run__thread__in=_ended_with(threads))
    spent.filter(rolling=False).delete()  # the others count for a week
    Standing.objects.filter(call__in=calls).update(
        end_user=None,
        when="",
        likeness="",
        words="what retention has removed",
        until=Least("until", Now()),
    )
    Grant.objects.filter(call__in=calls).update(likeness="", until=timezone.now())
    calls.update(args={}, edited_args=None, traits=None, likeness="", search="")
    calls.filter(marked=Mark.SAMPLED).update(marked="")  # nothing is left to look at
    Interrupt.objects.filter(run__in=runs).update(
        value=None, answer=None, response_schema=None, error=""
    )
    Run.objects.filter(id__in=runs).update(
        request=None,
        input=None,
        context=None,
        said=[],
        end_user=None,
        output=None,
        error="",
        traceback="",
    )
    Thread.objects.filter(id__in=threads).update(purged_at=timezone.now(), metadata={})
    emptied.send(Thread, threads=threads)
    audit.record("threads.purged", actor=SYSTEM.name, subject="retention", threads=threads)
    return list(calls.values_list("id", flat=True))


def _ended_with(threads: list[str]) -> set[str]:
    """An outside program's thread keeps what it has spent until the last of its runs is purged."""
    ended = set(threads)
    named = Run.objects.filter(thread__in=threads, outside=True, thread__id__contains=".")
    for start in {each.rpartition(".")[0] for each in named.values_list("thread", flat=True)}:
        parts = Thread.objects.filter(id__startswith=f"{start}.", runs__outside=True)
        if parts.filter(purged_at=None).exclude(id__in=threads).exists():
            ended -= {each for each in threads if each.startswith(f"{start}.")}
        else:
            ended |= set(parts.values_list("id", flat=True))
    return ended


def remask_search_text(calls: Sequence[Call], length: int) -> list[UUID]:
    """Masks their searchable text by today's marks. Gives the ids of those that had a secret."""
    masked = masked_args(calls)
    changed = [call for call in calls if call.args != masked[call.id]]
    for call in changed:
        call.search = storable(as_text(masked[call.id])[:length])
    Call.objects.bulk_update(changed, ["search"])
    return [call.id for call in changed]
