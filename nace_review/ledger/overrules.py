"""A reviewer's overruling of the judge's block, which grants that exact call once."""

from __future__ import annotations

from copy import copy
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

import gate.core.call
from gate.core.verdict import JUDGED_BLOCKS, Action, Basis, Ruling
from nace_review.accounts.actor import Actor
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.ledger.decisions import check_lengths, require_may_answer
from nace_review.ledger.masking import fingerprint
from nace_review.ledger.models import Call, Decision, Grant, Mark
from nace_review.runs import actions
from nace_review.runs.models import Run

_TRY_AGAIN = (
    "A reviewer has overruled the block on one call that you made: {name}, with the id {id}. "
    "Make that call again, with exactly the same arguments. It is allowed once."
)


def blocked_by_judge(call: Call) -> bool:
    return call.ruling == Action.BLOCK and call.basis in JUDGED_BLOCKS


@transaction.atomic
def overrule(call_id: UUID, decision: Decision, *, acting_user: Actor) -> Grant:
    """Takes an unsaved decision, whose `message` is the reason. The agent never reads that."""
    call = _lock(call_id, acting_user)
    check_lengths(decision)
    if not blocked_by_judge(call):
        raise Conflict("Only a block by the judge can be overruled, and this call has none.")
    if earlier := Grant.objects.filter(call=call).first():
        raise Conflict(f"{earlier.reviewer} has already overruled this block.")
    if call.run.thread.purged_at:
        raise Conflict("Retention has removed this call's arguments.")
    policy = call.agent.live_policy
    if ruling := policy.by_rules(call.for_rules(call.args)):
        raise Conflict(f"A rule now settles this call, and no rule is overruled. {ruling.reason}")
    if not decision.message.strip():
        raise Invalid({"message": "Say why the judge was wrong."})
    decision = copy(decision)
    decision.type, decision.call, decision.reviewer = "overrule", call, acting_user.name
    decision.save(force_insert=True)
    call.marked = Mark.WRONG  # which makes it a label
    call.save(update_fields=["marked"])
    until = timezone.now() + timedelta(seconds=policy.deadline_seconds)
    facts = {"likeness": fingerprint(call.likeness), "basis": call.basis, "until": until}
    audit.record("call.overruled", actor=acting_user.name, subject=str(call.id), **facts)
    grant = {"reviewer": acting_user.name, "likeness": call.likeness, "until": until}
    return Grant.objects.create(call=call, **grant)


@transaction.atomic
def try_again(call_id: UUID, *, acting_user: Actor) -> Run:
    """Tells the thread of an overruled call to make it again."""
    call = _lock(call_id, acting_user)
    grant = Grant.objects.filter(call=call).first()
    if grant is None or not grant.open:
        raise Conflict("This call has no grant that is still to be used.")
    text = _TRY_AGAIN.format(name=ascii(call.name), id=ascii(call.tool_call_id))
    run = actions.follow_up(call.run, text)
    audit.record("call.retry_asked", actor=acting_user.name, subject=str(call.id), run=run.id)
    return run


@transaction.atomic
def take_grant(run: Run, call: gate.core.call.Call) -> Ruling | None:
    """A call that is ruled again, as after a crash, finds the grant that it took."""
    taker = f"{run.id} {call.key}"
    # Each start of an outside program is a new thread.
    place = {"call__agent": run.agent_id} if run.outside else {"call__run__thread": run.thread_id}
    grants = Grant.objects.filter(
        likeness=call.likeness, until__gt=Now(), used_by__in=["", taker], **place
    )
    grant = grants.select_for_update(of=["self"]).order_by("-used_by", "until").first()
    if grant is None:
        return None
    grant.used_by = taker
    grant.save(update_fields=["used_by"])
    reason = f"{grant.reviewer} overruled the judge's block of this very call, for once."
    return Ruling(Action.ALLOW, Basis.OVERRULED, reason, grant.call_id)


def _lock(call_id: UUID, actor: Actor) -> Call:
    call = Call.objects.select_for_update(no_key=True).filter(id=call_id).first()
    if call is None:
        raise NotFound("There is no such call.")
    require_may_answer(actor, call)
    return call
