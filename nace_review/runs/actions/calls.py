"""A leaseholder's writes to the ledger. Each is one statement, with its audit entry."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any
from uuid import UUID

from gate.ledger import Execution
from nace_review import db
from nace_review.fields import exact_json, storable
from nace_review.runs import events
from nace_review.runs.actions.leases import CALL_COLUMNS, HELD, Lease, LeaseLost, Write, holding
from nace_review.runs.masking import fingerprint
from nace_review.runs.models import Brief, Call, Line

_CURRENT = f"""{HELD}, current AS (
    SELECT held.id FROM held JOIN agents_agent a ON a.id = held.agent_id
    WHERE a.policy_id IS NOT DISTINCT FROM %(policy)s
)"""
_RECORD = f"""
WITH {_CURRENT}, call AS (
    INSERT INTO runs_call
    SELECT c.* FROM current, json_populate_recordset(NULL::runs_call, %(call)s) c RETURNING id
), brief AS (
    INSERT INTO runs_brief
    SELECT b.* FROM call, json_populate_recordset(NULL::runs_brief, %(brief)s) b
)
INSERT INTO audit_entry (kind, actor, subject, data)
SELECT 'call.ruled', 'gate', id, %(facts)s FROM call RETURNING id
"""


def record(lease: Lease, call: Call, brief: Brief) -> bool:
    """False if the policy that ruled is no longer live: `lease` then has the new one."""
    facts = {
        "run": str(call.run_id),
        "agent": lease.run.agent.slug,
        "tool": call.name,
        "likeness": fingerprint(call.likeness),
        "ruling": call.ruling,
        "basis": call.basis,
        "policy": call.policy_id,
        "risk": call.risk,
    }
    rows = {"call": db.as_json(call), "brief": db.as_json(brief), "facts": json.dumps(facts)}
    if not db.query(_RECORD, {**lease.params, **rows, "policy": call.policy_id}):
        lease.refresh()
        return False
    # A card that pauses its run goes out with the news of that pause, which is about to follow.
    events.publish_call(call, hurry=call.status == "pending" and call.in_place)
    return True


_START = f"""
WITH {_CURRENT}
UPDATE runs_call c SET execution = 'started', started_at = now(),
    edited_args = coalesce(%(edited)s, edited_args)
WHERE id = %(call)s AND run_id IN (SELECT id FROM current) AND execution = %(was)s
    AND status IN ('allowed', 'approved', 'edited')
RETURNING id
"""


def start(lease: Lease, call: Call, args: dict[str, Any]) -> bool:
    """False if the policy has changed: `lease` then has the new one."""
    edited = None if call.edited_args is None else args
    params = {
        **lease.params,
        "call": call.id,
        "was": str(call.execution),
        "edited": exact_json(edited),
    }
    if not db.query(_START, params):
        lease.refresh()
        if lease.policy_id == params["policy"]:
            raise LeaseLost  # the row is not as this holder left it, so it must be read afresh
        return False
    call.execution, call.edited_args = Execution.STARTED, edited
    events.publish_call(call, hurry=False)
    return True


def finish(
    lease: Lease, call: Call, execution: Execution, result: Any, outcome: bytes | None = None
) -> None:
    """Also for a run that was ended meanwhile: what really happened is better than "unknown"."""
    sql = """
    WITH held AS (SELECT id FROM runs_run WHERE id = %(run)s AND lease = %(lease)s FOR SHARE)
    UPDATE runs_call SET execution = %(execution)s, result = %(result)s, outcome = %(outcome)s,
        finished_at = now()
    WHERE id = %(call)s AND run_id IN (SELECT id FROM held)
        AND execution IN ('started', 'unknown', %(execution)s)
    RETURNING id
    """
    facts = {"execution": str(execution), "result": exact_json(result), "outcome": outcome}
    if not db.query(sql, {**lease.params, "call": call.id, **facts}):
        raise LeaseLost
    call.execution, call.result = execution, result
    events.publish_call(call, hurry=False)


_STOP = f"""
WITH {HELD}, stopped AS (
    UPDATE runs_call c SET status = %(status)s, reason = coalesce(%(reason)s, reason),
        decided_at = coalesce(decided_at, now()),
        execution = CASE WHEN execution = 'failed' THEN 'not_run' ELSE execution END
    WHERE id = ANY(%(calls)s) AND run_id IN (SELECT id FROM held) AND status = ANY(%(before)s)
    RETURNING {CALL_COLUMNS}
), logged AS (
    INSERT INTO audit_entry (kind, actor, subject, data)
    SELECT 'call.' || status, 'gate', id, '{{}}' FROM stopped
)
SELECT * FROM stopped
"""


def block(lease: Lease, call: Call, reason: str) -> Call:
    """Stops a call that had been held or cleared."""
    before = ["pending", "allowed", "approved", "edited"]
    stopped = _stop(lease, [call.id], before, "blocked", storable(reason))
    return stopped[0] if stopped else reread(lease, call.id)


def supersede(lease: Lease, call: Call, reason: str) -> Call:
    """Withdraws a call that has not run, whatever was decided, since a new card takes its place."""
    before = ["pending", "allowed", "approved", "edited"]
    stopped = _stop(lease, [call.id], before, "cancelled", storable(reason))
    return stopped[0] if stopped else reread(lease, call.id)


def withdraw(lease: Lease, call_ids: Collection[UUID]) -> list[Call]:
    """Takes back those of the cards that are still pending."""
    return _stop(lease, call_ids, ["pending"], "cancelled", None)


def _stop(
    lease: Lease, call_ids: Collection[UUID], before: list[str], status: str, reason: str | None
) -> list[Call]:
    change = {"calls": list(call_ids), "before": before, "status": status, "reason": reason}
    stopped = [db.instance(Call, row) for row in db.query(_STOP, {**lease.params, **change})]
    for call in stopped:
        events.publish_call(call)
    return stopped


_RETURN = f"""
WITH {HELD}, returned AS (
    UPDATE runs_call c SET status = 'pending', returned = %(returned)s, decided_by = '',
        decided_at = NULL, message = '', edited_args = NULL,
        interrupt_id = CASE WHEN step = '' THEN interrupt_id END
    WHERE id = %(call)s AND run_id IN (SELECT id FROM held) AND status = 'edited'
        AND execution = 'not_run'
    RETURNING {CALL_COLUMNS}
), logged AS (
    INSERT INTO audit_entry (kind, actor, subject, data)
    SELECT 'call.returned', 'gate', id, '{{}}' FROM returned
)
SELECT * FROM returned
"""


def return_edit(lease: Lease, call: Call, faults: dict[str, str]) -> Call:
    """Puts an edit that the tool refuses back on its card, as a draft."""
    draft = {"by": call.decided_by, "args": call.edited_args, "message": call.message}
    change = {"call": call.id, "returned": exact_json({**draft, "faults": faults})}
    for row in db.query(_RETURN, {**lease.params, **change}):
        events.publish_call(returned := db.instance(Call, row))
        return returned
    return reread(lease, call.id)


def mark_abandoned(lease: Lease, calls: Collection[Call], abandoned: bool) -> None:
    with holding(lease):
        Call.objects.filter(id__in=[call.id for call in calls]).update(abandoned=abandoned)
    for call in calls:
        call.abandoned = abandoned


def reread(lease: Lease, call_id: UUID) -> Call:
    sql = f"WITH {HELD} SELECT {CALL_COLUMNS} FROM runs_call c, held WHERE c.id = %(call)s"
    for row in db.query(sql, {**lease.params, "call": call_id}):
        return db.instance(Call, row)
    raise LeaseLost


def adopt(lease: Lease, card: Call) -> None:
    """Saves that a card for the graph's own approval step is now the line of the call itself."""
    sql = f"""
    WITH {HELD}
    UPDATE runs_call c SET key = n.key, step = n.step, tool_call_id = n.tool_call_id,
        args = n.args, edited_args = n.edited_args, in_place = n.in_place, read_only = n.read_only
    FROM held, json_populate_recordset(NULL::runs_call, %(call)s) n WHERE c.id = n.id RETURNING c.id
    """
    if not db.query(sql, {**lease.params, "call": db.as_json(card)}):
        raise LeaseLost


def store_blob(lease: Lease, digest: str, data: bytes) -> None:
    sql = """
    WITH held AS (SELECT thread_id FROM runs_run WHERE id = %(run)s AND lease = %(lease)s FOR SHARE)
    INSERT INTO runs_blob (thread_id, digest, data) SELECT thread_id, %(digest)s, %(data)b FROM held
    ON CONFLICT DO NOTHING
    """
    db.query(sql, {**lease.params, "digest": digest, "data": data})


def adding_lines(lines: list[Line]) -> Write:
    """Adds to the transcript those messages that the thread does not have yet."""
    sql = """lines AS (
        INSERT INTO runs_line (run_id, thread_id, key, message, images, model, created_at)
        SELECT run_id, thread_id, key, message, images, model, created_at
        FROM held, json_populate_recordset(NULL::runs_line, %(lines)s)
        ON CONFLICT DO NOTHING
    )"""
    return Write(sql, {"lines": db.as_json(*lines)})
