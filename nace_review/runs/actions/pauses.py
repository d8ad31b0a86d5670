"""A leaseholder's record of the interrupts that its graph raised."""

from __future__ import annotations

from collections.abc import Collection

from nace_review import db
from nace_review.fields import storable
from nace_review.runs import events
from nace_review.runs.actions.leases import HELD, Lease, LeaseLost
from nace_review.runs.models import Interrupt, InterruptStatus


def add_interrupt(lease: Lease, interrupt: Interrupt) -> None:
    sql = f"""
    WITH {HELD}
    INSERT INTO runs_interrupt
    SELECT i.* FROM held, json_populate_recordset(NULL::runs_interrupt, %(row)s) i RETURNING id
    """
    if not db.query(sql, {**lease.params, "row": db.as_json(interrupt)}):
        raise LeaseLost
    if not interrupt.carded:
        events.publish(
            "interrupt", lease.run.id, lease.run.agent_id, id=str(interrupt.id), status="pending"
        )


def return_answer(lease: Lease, interrupt: Interrupt, error: str) -> None:
    """The graph refused the answer, so the question waits again. The answer stays as the draft."""
    sql = f"""
    WITH {HELD}, returned AS (
        UPDATE runs_interrupt SET status = 'pending', error = %(error)s, answered_by = '',
            answered_at = NULL
        WHERE id = %(id)s AND run_id IN (SELECT id FROM held) RETURNING id
    )
    INSERT INTO audit_entry (kind, actor, subject, data)
    SELECT 'interrupt.returned', 'gate', id, '{{}}' FROM returned RETURNING id
    """
    if not db.query(sql, {**lease.params, "id": interrupt.id, "error": storable(error)}):
        raise LeaseLost
    interrupt.status = InterruptStatus.PENDING
    events.publish(
        "interrupt", lease.run.id, lease.run.agent_id, id=str(interrupt.id), status="pending"
    )


def close_interrupts(lease: Lease, interrupts: Collection[Interrupt]) -> None:
    """The graph has moved past these. One that nobody answered is withdrawn."""
    sql = f"""
    WITH {HELD}
    UPDATE runs_interrupt SET used = true,
        status = CASE WHEN status = 'pending' THEN 'cancelled' ELSE status END
    WHERE id = ANY(%(ids)s) AND run_id IN (SELECT id FROM held) RETURNING id, status
    """
    for row in db.query(sql, {**lease.params, "ids": [each.id for each in interrupts]}):
        events.publish(
            "interrupt", lease.run.id, lease.run.agent_id, id=str(row["id"]), status=row["status"]
        )
