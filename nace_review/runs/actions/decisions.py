"""A person's answer to a call or an interrupt, and the deadline's."""

from __future__ import annotations

import json
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.utils import timezone

from gate import schemas
from gate.interrupts import decisions_for
from gate.ledger import Status
from gate.policy import Policy
from gate.secrets import count_masks, unmask
from gate.strays import stray_keys
from gate.values import digest, keep_unchanged, same
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import read_policy
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.fields import exact_json, storable
from nace_review.runs import access, events
from nace_review.runs.actions.leases import CALL_COLUMNS
from nace_review.runs.masking import conceal_interrupt, fingerprint, masker_of, thread_masker
from nace_review.runs.models import Call, Interrupt, RunStatus
from nace_review.runs.returned import masked_return
from nace_review.runs.wake import wake
from nace_review.schemas import require_json

MAX_MESSAGE = 10_000
_STATUS = {
    "approve": Status.APPROVED,
    "edit": Status.EDITED,
    "reject": Status.REJECTED,
    "respond": Status.RESPONDED,
}


@dataclass(frozen=True)
class Decision:
    type: Literal["approve", "reject", "edit", "respond"]
    message: str = ""  # a response, or a reason; the model reads all but an approval's
    args: dict[str, Any] | None = None  # for an edit: all of them. Masked ones may stay masked.


def _answering(change: str) -> str:
    """One statement: lock the run, make the change, tell the run, and write the audit entry."""
    return f"""
    WITH run AS (
        SELECT id FROM runs_run
        WHERE id = %(run)s AND status IN ('queued', 'running', 'waiting') FOR NO KEY UPDATE
    ), changed AS (
        {change} AND run_id IN (SELECT id FROM run) RETURNING id
    ), logged AS (
        INSERT INTO audit_entry (kind, actor, subject, data)
        SELECT %(kind)s, %(actor)s, id, %(facts)s FROM changed
    )
    UPDATE runs_run SET nudged = true, queued_at = now(),
        status = CASE WHEN lease IS NULL THEN 'queued' WHEN %(in_place)s THEN 'running'
            ELSE status END
    WHERE id = %(run)s AND EXISTS (SELECT FROM changed) RETURNING status
    """


_DECIDE = _answering("""
    UPDATE runs_call SET status = %(status)s, decided_by = %(by)s, decided_at = now(),
        message = %(message)s, edited_args = %(edited)s, reason = %(reason)s, returned = NULL
    WHERE id = %(id)s AND status = 'pending'
        AND (deadline <= clock_timestamp()) = (%(status)s = 'expired')
""")
_ANSWER = _answering("""
    UPDATE runs_interrupt SET status = 'answered', answer = %(answer)s, answered_by = %(actor)s,
        answered_at = now(), error = ''
    WHERE id = %(id)s AND status = 'pending'
""")
_READ = f"""
SELECT {CALL_COLUMNS}, p.document, r.starter_id, a.forbid_self_approval,
    {access.GROUPS_SQL} AS groups
FROM runs_call c JOIN runs_run r ON r.id = c.run_id JOIN agents_agent a ON a.id = c.agent_id
LEFT JOIN agents_policyversion p ON p.id = a.policy_id
WHERE c.id = %s
"""


def decide(call_id: UUID, decision: Decision, *, acting_user: Actor) -> Call:
    """Raises Conflict, saying who decided what, if the call is no longer pending."""
    rows = db.query(_READ, [call_id])
    if not rows:
        raise NotFound("There is no such call.")
    (row,) = rows
    call, policy = db.instance(Call, row), read_policy(row["document"])
    _require_may_answer(acting_user, row, approving=decision.type != "reject")
    if call.status != Status.PENDING:
        raise Conflict(what_became_of(call))
    if len(decision.message) > MAX_MESSAGE:
        raise Invalid({"message": f"Use at most {MAX_MESSAGE:,} characters."})
    if decision.type not in (taken := decisions_for(call.choices)):
        fault = f"This call does not take “{decision.type}”, only: {', '.join(taken)}."
        raise Invalid({"type": fault})
    if decision.type == "respond" and not decision.message.strip():
        raise Invalid({"message": "Write the response that the agent will read."})
    if decision.type == "respond" and storable(decision.message) != decision.message:
        raise Invalid({"message": "A response can't hold U+0000 or a lone surrogate."})
    status, edited = _STATUS[decision.type], None
    if decision.type == "edit":
        edited = checked_edit(call, decision.args, policy)
    elif decision.type == "approve" and (reason := policy.blocking_rule(call.name, call.args)):
        if not _settle(call, Status.BLOCKED, "gate", reason=reason):
            _settle(call, Status.EXPIRED, "system")
        raise Conflict(what_became_of(Call.objects.get(id=call.id)))
    if not _settle(call, status, acting_user.name, message=decision.message, edited=edited):
        _settle(call, Status.EXPIRED, "system")  # if that is why, and no sweep has seen it yet
        raise Conflict(what_became_of(Call.objects.get(id=call.id)))
    return call


def answer(interrupt_id: UUID, value: Any, *, acting_user: Actor) -> Interrupt:
    found = Interrupt.objects.filter(id=interrupt_id, carded=False).select_related("agent", "run")
    interrupt = found.first()
    if interrupt is None:
        raise NotFound("There is no such interrupt.")
    facts = {
        "groups": list(interrupt.agent.reviewer_groups.values_list("id", flat=True)),
        "forbid_self_approval": interrupt.agent.forbid_self_approval,
        "starter_id": interrupt.run.starter_id,
    }
    _require_may_answer(acting_user, facts, approving=True)
    if interrupt.status == "pending":
        # Checked first: a graph saves a malformed answer, which then breaks every later one.
        value = _checked_answer(interrupt, value)
    kind = "interrupt.answered"
    change = {"id": interrupt.id, "answer": exact_json(value), "kind": kind, "in_place": False}
    logged = {"answer": fingerprint(digest(value))}
    won = _apply(_ANSWER, interrupt.run_id, acting_user.name, change, logged)
    interrupt.refresh_from_db()
    if not won:
        by = interrupt.answered_by
        raise Conflict(f"{by} has already answered this." if by else "This was withdrawn.")
    events.publish(
        "interrupt", interrupt.run_id, interrupt.agent_id, id=str(interrupt.id), status="answered"
    )
    return interrupt


def expire_overdue(limit: int = 500) -> None:
    sql = f"""
    SELECT {CALL_COLUMNS} FROM runs_call c WHERE status = 'pending' AND deadline <= now()
    ORDER BY deadline LIMIT %s
    """
    for row in db.query(sql, [limit]):
        _settle(db.instance(Call, row), Status.EXPIRED, "system")


def what_became_of(call: Call) -> str:
    if call.status == Status.EXPIRED:
        return "This call expired before anyone decided."
    if call.status == Status.CANCELLED:
        return "This call was withdrawn: its run no longer waits for it."
    if call.status == Status.BLOCKED and call.decided_by:
        how = Status.APPROVED if call.edited_args is None else Status.EDITED
        return f"{call.decided_by} has already {how} this call. It was then blocked. {call.reason}"
    if call.status in (Status.ALLOWED, Status.BLOCKED):
        return f"This call was {call.status}. {call.reason}"
    done = "responded to" if call.status == Status.RESPONDED else call.status
    return f"{call.decided_by} has already {done} this call."


def _require_may_answer(actor: Actor, facts: Mapping[str, Any], *, approving: bool) -> None:
    if not access.reviews(actor, facts["groups"]):
        raise Forbidden("You are not a reviewer of this agent.")
    if approving and access.needs_another(
        actor, facts["starter_id"], facts["forbid_self_approval"]
    ):
        raise Forbidden("You started this run, so someone else must approve it.")


def checked_edit(call: Call, args: Any, policy: Policy) -> dict[str, Any]:
    if not isinstance(args, dict):
        raise Invalid({"args": "An edit needs all of the arguments, as an object."})
    schema, masker = call.brief.schema, masker_of(call)
    require_json(args, "args")
    if call.returned and (returned := masked_return(call, masker)):
        args = unmask(args, returned["args"], call.returned["args"])
    args = keep_unchanged(call.args, unmask(args, masker.args(call.name, call.args), call.args))
    for name, value in args.items():
        if masker and count_masks(value) > count_masks(call.args.get(name)):
            # The tool would get the dots.
            fault = "This holds a masked secret. Leave the value as it was, or type all of it anew."
            raise Invalid({f"args.{name}": fault})
    # A default may break its own schema. Only what the reviewer changed is theirs to fix.
    kept = tuple(f"args.{k}." for k in args if k in call.args and same(args[k], call.args[k]))
    misfits = schemas.faults(schema, args, "args", formats=True)
    faults = {path: fault for path, fault in misfits.items() if not f"{path}.".startswith(kept)}
    if faults := faults | stray_keys(schema, args, "args", call.args):
        raise Invalid(masker.text(faults))
    if reason := policy.blocking_rule(call.name, args):
        raise Invalid({"args": f"These arguments are blocked. {reason}"})
    return args


def _checked_answer(interrupt: Interrupt, value: Any) -> Any:
    require_json(value, "value")
    if interrupt.error:  # the refused answer is the draft, and was shown masked
        shown = copy(interrupt)
        conceal_interrupt(shown, thread_masker(interrupt.run.thread_id))
        value = unmask(value, shown.answer, interrupt.answer)
    schema = interrupt.response_schema or {}
    misfits = schemas.faults(schema, value, "value", formats=True)
    if faults := misfits | stray_keys(schema, value, "value"):
        raise Invalid(faults)
    return value


def _settle(
    call: Call,
    status: Status,
    actor: str,
    *,
    reason: str = "",
    message: str = "",
    edited: Any = None,
) -> bool:
    by = actor if status in _STATUS.values() else ""
    change = {
        "id": call.id,
        "in_place": call.in_place,
        "kind": f"call.{status}",
        "status": str(status),
        "by": by,
        "message": storable(message),
        "edited": exact_json(edited),
        "reason": storable(reason or call.reason),
    }
    facts = {
        "likeness": fingerprint(call.likeness),
        "edit": edited and fingerprint(digest(call.name, edited)),
    }
    if not _apply(_DECIDE, call.run_id, actor, change, facts):
        return False
    call.status, call.decided_by, call.decided_at = status, by, timezone.now()
    call.message, call.edited_args, call.returned = message, edited, None
    events.publish_call(call)
    return True


def _apply(sql: str, run_id: UUID, actor: str, change: dict[str, Any], facts: Any) -> bool:
    rows = db.query(sql, {**change, "run": run_id, "actor": actor, "facts": json.dumps(facts)})
    if rows and rows[0]["status"] == RunStatus.QUEUED:
        wake(run_id)
    return bool(rows)
