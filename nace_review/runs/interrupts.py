"""A leaseholder's record of the interrupts that its graph raised."""

from __future__ import annotations

from collections.abc import Collection

from nace_review.audit import actions as audit
from nace_review.runs import events
from nace_review.runs.leases import Lease, holding
from nace_review.runs.models import Interrupt, InterruptStatus


def publish(interrupt: Interrupt) -> None:
    facts = {"id": str(interrupt.id), "status": str(interrupt.status)}
    events.publish("interrupt", interrupt.run_id, interrupt.agent_id, hurry=True, **facts)


def add(lease: Lease, interrupt: Interrupt) -> None:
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


def close(lease: Lease, interrupts: Collection[Interrupt]) -> None:
    """The graph has moved past these. One that nobody answered is withdrawn."""
    rows = Interrupt.objects.filter(id__in=[each.id for each in interrupts])
    with holding(lease):
        rows.filter(status=InterruptStatus.PENDING).update(status=InterruptStatus.CANCELLED)
        rows.update(used=True)
        for row in rows.only("run", "agent", "status"):
            publish(row)
