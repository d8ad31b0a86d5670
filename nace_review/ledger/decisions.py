"""A person's answer to a call or an interrupt, and the deadline's."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.interrupts import decisions_for
from gate.core.ledger import CLEARED, Status
from gate.core.policy import Policy
from gate.core.text import storable
from gate.core.values import digest
from gate.core.verdict import Basis
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent, read_policy
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.fields import exact_json
from nace_review.ledger import quorums
from nace_review.ledger.budgets import balances_of
from nace_review.ledger.checks import checked_answer, checked_edit
from nace_review.ledger.joins import call_from_row
from nace_review.ledger.masking import fingerprint
from nace_review.ledger.models import Call, Decision
from nace_review.ledger.writes import SQL, publish
from nace_review.runs import access, interrupts
from nace_review.runs.models import Interrupt, InterruptStatus, Run, RunStatus, new_id
from nace_review.runs.wake import wake

MAX_MESSAGE = 10_000
_REFUSALS = {"reject": Status.REJECTED, "respond": Status.RESPONDED}
_WITHDRAWN = "This call was withdrawn: its run no longer waits for it."


def decide(
    call_id: UUID,
    decision: Decision,
    *,
    acting_user: Actor,
    revision: int | None = None,
    via: str = "",
    saw_overrun: bool = False,
) -> Call:
    """Takes an unsaved decision. In an edit's `args`, masked values may stay masked.

    The call stays pending while it needs more approvals. `revision` is the one that the reviewer
    looked at. Raises Conflict, saying who did what, if it has been decided or edited since.
    An approval passes a budget only if the call was held for that, or its reviewer `saw_overrun`.
    """
    decision = copy(decision)  # the caller may use it for several calls
    decision.via = via
    while True:  # again only if someone else got in between the reading and the writing
        call, policy = _pending(call_id, acting_user, approving=decision.type != "reject")
        revision = call.revision if revision is None else revision
        if decision.type != "reject" and revision != call.revision:
            raise Conflict(_edited_since(call))
        _check(decision, call)
        if not saw_overrun and call.basis != Basis.BUDGET:
            decision.over_budget = []
        quorum, seen = quorums.quorum_of(call, policy), _seen(call)
        if decision.type != "reject" and quorums.drop_lapsed(call, quorum):
            _recount(call, seen, "call.approval_lapsed", "system")
        else:
            quorums.require_may(acting_user, decision.type, call, quorum)
            if _record(copy(decision), acting_user, call, policy):
                return call
        _expire(call.id)  # if that is why, and no sweep has seen it yet


def _pending(call_id: UUID, actor: Actor, *, approving: bool) -> tuple[Call, Policy]:
    rows = db.query(SQL.to_decide, [call_id])
    if not rows:
        raise NotFound("There is no such call.")
    (row,) = rows
    call = call_from_row(row)
    names = ("thread_id", "outside", "context", "started_by", "end_user", "agent_id")
    of_run = {name: row[name] for name in names}
    run = db.instance(Run, of_run | {"id": call.run_id})
    run.agent = db.instance(Agent, {"id": call.agent_id, "context_schema": row["context_schema"]})
    call.run = run
    _require_may_answer(actor, row, approving=approving)
    if call.status != Status.PENDING:
        raise Conflict(what_became_of(call))
    if not row["active"]:
        raise Conflict(_WITHDRAWN)
    return call, read_policy(row["document"])


def _check(decision: Decision, call: Call) -> None:
    check_lengths(decision)
    if decision.type not in (taken := decisions_for(call.choices)):
        fault = f"This call does not take “{decision.type}”, only: {', '.join(taken)}."
        raise Invalid({"type": fault})
    if decision.type == "respond" and not decision.message.strip():
        raise Invalid({"message": "Write the response that the agent will read."})
    if decision.type == "respond" and storable(decision.message) != decision.message:
        raise Invalid({"message": "A response can't hold U+0000 or a lone surrogate."})


def check_lengths(decision: Decision) -> None:
    for name in ("message", "note"):
        if len(getattr(decision, name)) > MAX_MESSAGE:
            raise Invalid({name: f"Use at most {MAX_MESSAGE:,} characters."})


def _record(decision: Decision, actor: Actor, call: Call, policy: Policy) -> bool:
    """False if the decision was not taken, because the call is no longer as it was read."""
    decision.id, decision.call, decision.reviewer = new_id(), call, actor.name
    decision.args = checked_edit(call, decision.args, policy) if decision.type == "edit" else None
    seen = _seen(call)
    if decision.type in _REFUSALS:
        return _settle(call, seen, _REFUSALS[decision.type], actor.name, decision)
    edit = decision.type == "edit"
    if not edit and (reason := policy.blocking_rule(call.for_rules())):
        call.reason = reason
        _settle(call, seen, Status.BLOCKED, "gate")
        return False
    if quorums.count(decision, actor, call, policy):
        if decision.over_budget is None:
            over = [each.charge.key for each in balances_of(call, policy) if each.over]
            decision.over_budget = over or None
        status = Status.APPROVED if call.edited_args is None else Status.EDITED
        return _settle(call, seen, status, actor.name, decision)
    kind = "call.edit_proposed" if edit else "call.approval_added"
    return _recount(call, seen, kind, actor.name, decision)


def _recount(
    call: Call, seen: dict[str, Any], kind: str, actor: str, decision: Decision | None = None
) -> bool:
    change = _change(call, kind, actor, decision) | {"escalate_at": call.escalate_at}
    if not db.query(SQL.recount, change | seen | {"run": call.run_id}):
        return False
    call.decision, call.returned = None, None
    if call.assignee == {"user": actor}:
        call.assignee = None
    publish(call, changed=True)
    return True


def answer(interrupt_id: UUID, value: Any, *, acting_user: Actor) -> Interrupt:
    found = Interrupt.objects.filter(id=interrupt_id, carded=False).select_related("agent", "run")
    interrupt = found.first()
    if interrupt is None:
        raise NotFound("There is no such interrupt.")
    require_may_answer(acting_user, interrupt)
    if interrupt.status == "pending":
        # Checked first: a graph saves a malformed answer, which then breaks every later one.
        value = checked_answer(interrupt, value)
    return record_answer(interrupt, value, acting_user.name)


def record_answer(interrupt: Interrupt, value: Any, by: str) -> Interrupt:
    """The caller has checked the value, and who gives it."""
    change = {"id": interrupt.id, "answer": exact_json(value)}
    change |= audit.params("interrupt.answered", actor=by, answer=fingerprint(digest(value)))
    won = _apply(SQL.answer, interrupt.run_id, change)
    if not won:
        interrupts.expire_overdue(id=interrupt.id)
    interrupt.refresh_from_db()
    if not won:
        raise Conflict(what_became_of_question(interrupt))
    interrupts.publish(interrupt)
    return interrupt


def expire_overdue(limit: int = 500) -> None:
    for call in _overdue().order_by("deadline")[:limit]:
        _settle(call, _seen(call), Status.EXPIRED, "system")
    interrupts.expire_overdue(limit)


def what_became_of(call: Call) -> str:
    if call.status == Status.EXPIRED:
        return "This call expired before anyone decided."
    if call.status == Status.CANCELLED:
        return _WITHDRAWN
    if call.status == Status.BLOCKED and call.decided_by:
        how = Status.APPROVED if call.edited_args is None else Status.EDITED
        return f"{call.decided_by} has already {how} this call. It was then blocked. {call.reason}"
    if call.status in (Status.ALLOWED, Status.BLOCKED):
        return f"This call was {call.status}. {call.reason}"
    if call.status in CLEARED and len(names := [each.by for each in call.approved_by]) > 1:
        return f"{' and '.join(names)} have already approved this call."
    done = "responded to" if call.status == Status.RESPONDED else call.status
    return f"{call.decided_by} has already {done} this call."


def what_became_of_question(interrupt: Interrupt) -> str:
    if interrupt.status == InterruptStatus.EXPIRED:
        return "This question expired before anyone answered."
    by = interrupt.answered_by
    return f"{by} has already answered this." if by else "This was withdrawn."


def require_may_answer(actor: Actor, held: Call | Interrupt) -> None:
    facts = {
        "groups": list(held.agent.reviewer_groups.values_list("id", flat=True)),
        "forbid_self_approval": held.agent.forbid_self_approval,
        "starter_id": held.run.starter_id,
    }
    _require_may_answer(actor, facts, approving=True)


def _require_may_answer(actor: Actor, facts: Mapping[str, Any], *, approving: bool) -> None:
    if not access.reviews(actor, facts["groups"]):
        raise Forbidden("You are not a reviewer of this agent.")
    if approving and access.needs_another(
        actor, facts["starter_id"], facts["forbid_self_approval"]
    ):
        raise Forbidden("You started this run, so someone else must approve it.")


def _edited_since(call: Call) -> str:
    edit = _last_edit(call)
    what = f"{edit.reviewer} has edited this call" if edit else "This call is at another revision"
    return f"{what}, so nothing was decided. Look at it again: it is at revision {call.revision}."


def _last_edit(call: Call) -> Decision | None:
    return call.decisions.filter(type="edit").defer("note").order_by("created_at", "id").last()


def _expire(call_id: UUID) -> None:
    for call in _overdue().filter(id=call_id):
        _settle(call, _seen(call), Status.EXPIRED, "system")


def _overdue() -> QuerySet[Call]:
    return Call.objects.filter(status=Status.PENDING, deadline__lte=Now()).defer("args", "search")


def _seen(call: Call) -> dict[str, Any]:
    return {"seen_revision": call.revision, "seen_approvals": exact_json(call.approvals)}


def _settle(
    call: Call, seen: dict[str, Any], status: Status, actor: str, decision: Decision | None = None
) -> bool:
    # The agent hears from whoever edited the call, and not from those who then approved that.
    confirms_edit = status is Status.EDITED and decision and decision.type != "edit"
    final = _last_edit(call) if confirms_edit else decision
    if status is not Status.EDITED:
        call.edited_args = None
    change = _change(call, f"call.{status}", actor, decision) | seen
    change |= {"status": str(status), "reason": storable(call.reason)}
    if final and decision and final is not decision and final.over_budget != decision.over_budget:
        final.over_budget = decision.over_budget  # the start reads it from the final decision
        final.save(update_fields=["over_budget"])
    if not _apply(SQL.settle, call.run_id, change | {"decision_id": final and final.id}):
        return False
    call.status, call.decided_at = status, timezone.now()
    call.decision, call.returned = final, None
    publish(call)
    return True


def _change(call: Call, kind: str, actor: str, decision: Decision | None) -> dict[str, Any]:
    edit = call.edited_args and fingerprint(digest(call.name, call.edited_args))
    facts: dict[str, Any] = {"likeness": fingerprint(call.likeness), "edit": edit}
    if decision and decision.via:
        facts["via"] = decision.via
    if decision and decision.over_budget:
        facts["over_budget"] = True
    if call.needs:
        facts |= {"needs": call.needs, "approvers": [each.by for each in call.approved_by]}
    return audit.params(kind, actor=actor, **facts) | {
        "id": call.id,
        "edited": exact_json(call.edited_args),
        "needs": exact_json(call.needs),
        "approvals": exact_json(call.approvals),
        "revision": call.revision,
        "decision": db.as_json(*filter(None, [decision])),
    }


def _apply(sql: str, run_id: UUID, change: dict[str, Any]) -> bool:
    rows = db.query(sql, {**change, "run": run_id})
    if rows and rows[0]["status"] == RunStatus.QUEUED:
        wake(run_id)
    return bool(rows)
