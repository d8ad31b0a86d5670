"""The record of the interrupts that a graph raised."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.interrupts import InterruptKind
from nace_review.audit import actions as audit
from nace_review.runs import events
from nace_review.runs.leases import Lease, holding, stop_run
from nace_review.runs.models import Interrupt, InterruptStatus, Run, RunStatus

_UNANSWERED = "Nobody answered its question before the deadline. Retry the run to ask again."


def publish(interrupt: Interrupt, *, changed: bool = False) -> None:
    facts = {"id": str(interrupt.id), "status": str(interrupt.status), "changed": changed}
    events.publish("interrupt", interrupt.run_id, interrupt.agent_id, hurry=True, **facts)


def add(lease: Lease, interrupt: Interrupt) -> None:
    if not interrupt.carded and interrupt.kind != InterruptKind.BREAKPOINT:
        interrupt.deadline = timezone.now() + timedelta(seconds=lease.policy.deadline_seconds)
    with holding(lease):
        interrupt.save(force_insert=True)
    if not interrupt.carded:
        publish(interrupt)


def return_answer(lease: Lease, interrupt: Interrupt, error: str) -> None:
    """The graph refused the answer, so the question waits again. The answer stays as the draft."""
    interrupt.status, interrupt.error = InterruptStatus.PENDING, error
    interrupt.answered_by, interrupt.answered_at = "", None
    with holding(lease):
        interrupt.save(update_fields=["status", "error", "answered_by", "answered_at"])
        audit.record("interrupt.returned", actor="gate", subject=str(interrupt.id))
    publish(interrupt)


def expire_overdue(limit: int = 500, **filters: Any) -> None:
    """No answer can be made up for a graph, so its run fails."""
    due = Interrupt.objects.filter(status=InterruptStatus.PENDING, deadline__lte=Now(), **filters)
    for question in due.only("run", "agent").order_by("deadline")[:limit]:
        with transaction.atomic():
            run = Run.objects.select_for_update(no_key=True).get(id=question.run_id)
            question.status = InterruptStatus.EXPIRED
            if due.filter(id=question.id).update(status=question.status, used=True):
                audit.record("interrupt.expired", actor="system", subject=str(question.id))
                publish(question)
                stop_run(run, RunStatus.FAILED, error=_UNANSWERED)


def close(lease: Lease, interrupts: Collection[Interrupt]) -> None:
    """The graph has moved past these. One that nobody answered is withdrawn."""
    rows = Interrupt.objects.filter(id__in=[each.id for each in interrupts])
    with holding(lease):
        rows.filter(status=InterruptStatus.PENDING).update(status=InterruptStatus.CANCELLED)
        rows.update(used=True)
        for row in rows.only("run", "agent", "status"):
            publish(row)
