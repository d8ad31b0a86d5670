"""A person's answer to a call or an interrupt, and the deadline's."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any
from uuid import UUID

from django.db.models.functions import Now
from django.utils import timezone

from gate.core.interrupts import decisions_for
from gate.core.ledger import Status
from gate.core.text import storable
from gate.core.values import digest
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import read_policy
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.fields import exact_json
from nace_review.ledger.checks import checked_answer, checked_edit
from nace_review.ledger.masking import fingerprint
from nace_review.ledger.models import Call, Decision
from nace_review.ledger.writes import SQL, publish
from nace_review.runs import access, interrupts
from nace_review.runs.models import Interrupt, RunStatus, new_id
from nace_review.runs.wake import wake

MAX_MESSAGE = 10_000
_STATUS = {
    "approve": Status.APPROVED,
    "edit": Status.EDITED,
    "reject": Status.REJECTED,
    "respond": Status.RESPONDED,
}


def decide(call_id: UUID, decision: Decision, *, acting_user: Actor) -> Call:
    """Takes an unsaved decision. In an edit's `args`, masked values may stay masked.

    Raises Conflict, saying who decided what, if the call is no longer pending.
    """
    rows = db.query(SQL.to_decide, [call_id])
    if not rows:
        raise NotFound("There is no such call.")
    (row,) = rows
    call, policy = Call.from_row(row), read_policy(row["document"])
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
    decision = copy(decision)  # the caller may use it for several calls
    decision.id, decision.call, decision.reviewer = new_id(), call, acting_user.name
    decision.args = checked_edit(call, decision.args, policy) if decision.type == "edit" else None
    if decision.type == "approve" and (reason := policy.blocking_rule(call.name, call.args)):
        call.reason = reason
        _settle(call, Status.BLOCKED, "gate")
    elif _settle(call, _STATUS[decision.type], acting_user.name, decision):
        return call
    _settle(call, Status.EXPIRED, "system")  # if that is why, and no sweep has seen it yet
    raise Conflict(what_became_of(Call.objects.detailed().get(id=call.id)))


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
        value = checked_answer(interrupt, value)
    change = {"id": interrupt.id, "answer": exact_json(value)}
    change |= audit.params(
        "interrupt.answered", actor=acting_user.name, answer=fingerprint(digest(value))
    )
    won = _apply(SQL.answer, interrupt.run_id, change)
    interrupt.refresh_from_db()
    if not won:
        by = interrupt.answered_by
        raise Conflict(f"{by} has already answered this." if by else "This was withdrawn.")
    interrupts.publish(interrupt)
    return interrupt


def expire_overdue(limit: int = 500) -> None:
    overdue = Call.objects.filter(status=Status.PENDING, deadline__lte=Now()).order_by("deadline")
    for call in overdue.defer("args", "search")[:limit]:
        _settle(call, Status.EXPIRED, "system")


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


def _settle(call: Call, status: Status, actor: str, decision: Decision | None = None) -> bool:
    edited = decision.args if decision else None
    change = {
        "id": call.id,
        "status": str(status),
        "reason": storable(call.reason),
        "edited": exact_json(edited),
        "decision": db.as_json(*filter(None, [decision])),
        "decision_id": decision and decision.id,
    }
    edit = edited and fingerprint(digest(call.name, edited))
    change |= audit.params(
        f"call.{status}", actor=actor, likeness=fingerprint(call.likeness), edit=edit
    )
    if not _apply(SQL.settle, call.run_id, change):
        return False
    call.status, call.decided_at, call.edited_args = status, timezone.now(), edited
    call.decision, call.returned = decision, None
    publish(call)
    return True


def _apply(sql: str, run_id: UUID, change: dict[str, Any]) -> bool:
    rows = db.query(sql, {**change, "run": run_id})
    if rows and rows[0]["status"] == RunStatus.QUEUED:
        wake(run_id)
    return bool(rows)
