"""Whose approvals a held call needs, and what one more does to it."""

from __future__ import annotations

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User

from gate.core.ledger import Status
from gate.core.policy import Policy
from gate.core.quorum import Approval, Quorum
from gate.core.verdict import Basis
from nace_review.accounts.actor import Actor, actor_of
from nace_review.errors import Conflict, Forbidden
from nace_review.ledger.models import Call, Decision
from nace_review.ledger.writes import publish
from nace_review.runs import access


def quorum_of(call: Call, live: Policy) -> Quorum:
    """For a call that is not masked. A new policy can raise what it needs, but never lower it."""
    return call.quorum | quorum_under(live, call, call.final_args)


def quorum_under(policy: Policy, call: Call, args: dict[str, Any]) -> Quorum:
    return policy.quorum(call.for_rules(args))


def approval_by(actor: Actor, call: Call) -> Approval:
    return Approval(actor.name, actor.id, sorted(actor.group_names), call.waited)


def drop_lapsed(call: Call, quorum: Quorum) -> bool:
    """Takes out the approvals of those who have lost the right to give them, without saving."""
    if not (given := call.approved_by):
        return False
    accounts = User.objects.in_bulk([each.user for each in given])
    of_agent = access.reviewer_groups()[call.agent_id]
    kept = [
        asdict(each)
        for each in given
        if each.user in accounts
        and access.reviews(now := actor_of(accounts[each.user]), of_agent)
        and set(each.groups).intersection(quorum.groups(each.waited)) <= now.group_names
    ]
    if len(kept) == len(given):
        return False
    call.approvals = kept or None
    return True


def require_may(actor: Actor, kind: str, call: Call, quorum: Quorum) -> None:
    """Raises unless the rules let a reviewer of its agent make this kind of decision."""
    mine, given = approval_by(actor, call), call.approved_by
    if kind == "approve" and any(map(mine.same_person, given)):
        wanted = quorum.wanted(given, mine.waited)
        raise Conflict(f"{actor.name} has already approved this call. It needs {wanted}.")
    if kind == "approve" and not quorum.helped_by(mine, given):
        raise Forbidden(f"This call needs {quorum.wanted(given, mine.waited)}.")
    if kind in ("edit", "respond") and not quorum.led_by(mine):
        wanted, verb = quorum.wanted((), mine.waited), kind if kind == "edit" else "respond to"
        raise Forbidden(f"This call needs {wanted}, so it is not yours alone to {verb}.")


def may(actor: Actor, kind: str, call: Call) -> bool:
    """By what the card says that it needs, which is for showing. `decide` checks afresh."""
    try:
        require_may(actor, kind, call, call.quorum)
    except (Conflict, Forbidden):
        return False
    return True


def count(decision: Decision, actor: Actor, call: Call, live: Policy) -> bool:
    """Adds an approval or an edit to the call, without saving it. True if that clears it."""
    mine = approval_by(actor, call)
    if decision.type == "edit":  # what was approved is no longer what would run
        ruled = call.policy.content if call.policy else live
        call.edited_args, call.approvals, call.revision = decision.args, None, call.revision + 1
        call.needs = quorum_under(ruled, call, call.final_args).to_json()
    quorum = quorum_of(call, live)
    require(call, quorum)
    if quorum.helped_by(mine, call.approved_by):
        call.approvals = [*(call.approvals or ()), asdict(mine)]
    return quorum.met_by(call.approved_by)


def require(call: Call, quorum: Quorum) -> None:
    """Sets what the call needs, and when it is next escalated, without saving it."""
    call.needs = quorum.to_json()
    call.escalate_at = min(escalations(call), default=None)


def escalations(call: Call) -> dict[datetime, list[str]]:
    """Those that are yet to be made, with their groups."""
    found: dict[datetime, list[str]] = {}
    for need in call.quorum.needs:
        if need.escalate_after is not None:
            at = call.created_at + timedelta(seconds=need.escalate_after)
            if call.escalated_at is None or at > call.escalated_at:
                found.setdefault(at, []).extend(need.escalate_to)
    return found


def shortfall(call: Call, args: dict[str, Any], live: Policy) -> str:
    """Why the approvals of a call that people cleared won't do for these arguments, if so."""
    standing = (call.status, call.basis) == (Status.ALLOWED, Basis.STANDING)
    if call.status not in (Status.APPROVED, Status.EDITED) and not standing:
        return ""
    quorum = quorum_under(live, call, args)
    if quorum.anyone or quorum.met_by(call.approved_by):
        return ""
    return f"It was approved, but the policy now wants {quorum.wanted()} for it."


def raise_for_waiting(agent_id: int, live: Policy) -> None:
    """Puts what a new policy wants on the cards. `decide` goes by it even before this."""
    if not any(rule.need for rule in live.rules):
        return
    waiting = Call.objects.filter(agent=agent_id, status=Status.PENDING)
    for call in waiting.select_related("run__agent").iterator(100):
        if (quorum := quorum_of(call, live)) != call.quorum:
            require(call, quorum)
            same = Call.objects.filter(id=call.id, status=Status.PENDING, revision=call.revision)
            if same.update(needs=call.needs, escalate_at=call.escalate_at):
                publish(call, changed=True)
