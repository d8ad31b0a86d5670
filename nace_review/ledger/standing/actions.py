"""Giving, listing and revoking standing approvals."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.budgets import SECONDS
from gate.core.condition_check import check_condition
from gate.core.ledger import Status
from gate.core.policy import Policy
from gate.core.text import storable
from nace_review.accounts.actor import Actor
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound, ReviewError
from nace_review.ledger import budgets
from nace_review.ledger.decisions import decide
from nace_review.ledger.masking import fingerprint, masker_of, thread_maskers
from nace_review.ledger.models import Call, Decision, Standing
from nace_review.ledger.standing import choices, covering
from nace_review.runs import access
from nace_review.runs.models import RunStatus

NO_END = datetime(9999, 1, 1, tzinfo=UTC)  # for a run or a thread
MAX_CONDITION = 2000
MAX_WAITING = 200  # cards that one approval clears at once
_HELD = ("brief", "run__agent__policy")


def approve(
    call_id: UUID, decision: Decision, span: str, when: str, *, acting_user: Actor, **more: Any
) -> Call:
    """As `decide`, with an approval that also covers like calls. Both are given, or neither."""
    if decision.type != "approve":
        raise Invalid({"standing": "Only an approval can stand for later calls."})
    row = Call.objects.select_related(*_HELD).filter(id=call_id).first()
    reviewed = row and row.agent_id in access.reviewed_agents(acting_user)
    if row is None or not reviewed or row.status != Status.PENDING:
        return decide(call_id, decision, acting_user=acting_user, **more)  # which says why not
    policy = row.run.agent.live_policy
    standing = _checked(row, policy, span, when.strip(), acting_user)
    with transaction.atomic():
        try:
            call = decide(call_id, decision, acting_user=acting_user, **more)
        except Conflict as error:  # it may have blocked or expired the call, and that must stay
            conflict: Conflict | None = error
        else:
            conflict = None
            if call.status != Status.APPROVED:
                raise Conflict("The policy now wants more approvers, so nothing was decided.")
            standing.save(force_insert=True)
            _log("standing.given", standing, acting_user, until=standing.ends)
    if conflict:
        raise conflict
    for waiting in covered_now(standing, policy):
        with suppress(ReviewError):  # someone was first, or it is not theirs to approve
            _approve_covered(waiting, standing, acting_user)
    return call


def covered_now(standing: Standing, policy: Policy) -> list[Call]:
    """The waiting cards that it would have covered, had it come first."""
    run = standing.call.run
    thread = {} if run.outside else {"run__thread": run.thread_id}
    places: dict[str, Any] = {"run": {"run": run.id}, "thread": thread}
    waiting = Call.objects.filter(
        agent=run.agent_id,
        name=standing.tool,
        status=Status.PENDING,
        **places.get(standing.span, {}),
    ).exclude(id=standing.pk)
    if not standing.when:
        waiting = waiting.filter(likeness=standing.likeness)
    rows = waiting.select_related(*_HELD).defer("brief__sent", "brief__conversation")
    oldest_first = rows.order_by("id").iterator(MAX_WAITING)
    own = (r for r in oldest_first if covering.place_of(r.run, standing.span) == standing.place)
    return [row for row in islice(own, MAX_WAITING) if _covers(standing, row, policy)]


def _covers(standing: Standing, row: Call, policy: Policy) -> bool:
    if choices.obstacle(row, policy) or row.returned:
        return False
    call, traced = (
        choices.as_held(row),
        lambda: choices.unwarned_evidence(row, policy, masker_of(row)),
    )
    if not covering.covers(standing, call, row.likeness, row.basis, traced):
        return False
    return not any(each.over for each in budgets.balances_of(row, policy))


@transaction.atomic
def _approve_covered(row: Call, standing: Standing, actor: Actor) -> None:
    decision = Decision(type="approve", over_budget=[])
    via = f"standing approval {standing.pk}"
    if decide(row.id, decision, acting_user=actor, revision=row.revision, via=via).decided_at:
        Call.objects.filter(id=row.id).update(standing=standing)
    else:
        raise Conflict("It now needs more approvers.")


def _checked(row: Call, policy: Policy, span: str, when: str, actor: Actor) -> Standing:
    if obstacle := choices.obstacle(row, policy):
        raise Invalid({"standing": obstacle})
    if span not in policy.spans:
        raise Invalid(
            {"standing.for": f"This agent's policy takes only: {', '.join(policy.spans)}."}
        )
    if len(when) > MAX_CONDITION:
        raise Invalid({"standing.when": f"Use at most {MAX_CONDITION:,} characters."})
    try:
        if when:
            check_condition(when)
    except ValueError as error:
        raise Invalid({"standing.when": f"This condition can't be used: {error}"}) from None
    offered = {each.when: each.words for each in choices.choices(row, policy, masker_of(row))}
    words = offered.get(when) or (f"calls where {when}" if when else "these same arguments")
    return Standing(
        call=row,
        agent_id=row.agent_id,
        place=covering.place_of(row.run, span),
        span=span,
        end_user=covering.end_user_of(row.run),
        until=timezone.now() + timedelta(seconds=SECONDS[span]) if span in SECONDS else NO_END,
        tool=storable(row.name),
        tool_version=row.tool_version,
        tool_digest=covering.tool_digest(choices.as_held(row), when),
        likeness=row.likeness,
        when=when,
        words=words,
        user_id=actor.id,
        reviewer=actor.name,
    )


def visible_to(actor: Actor) -> QuerySet[Standing]:
    """Newest first. Pass those that are to be shown through `for_showing`."""
    found = Standing.objects.filter(access.RunScope.of(actor).q("call__run__starter"))
    unused = ("call__run__input", "call__run__output", "call__run__context")
    return found.select_related("agent__policy", "call__run").defer(*unused).order_by("-call_id")


def in_force(found: QuerySet[Standing]) -> QuerySet[Standing]:
    """A failed run may be retried, and one that rests may go on, so they keep their approvals."""
    over = (RunStatus.SUCCEEDED, RunStatus.CANCELLED)
    live = found.filter(revoked_at=None, until__gt=Now())
    return live.exclude(span="run", call__run__status__in=over, call__run__lapsed=False)


def for_showing(found: list[Standing]) -> list[Standing]:
    """Masks them in place, and sets `args`, `uses` and `in_force`. Never save one afterwards."""
    maskers = thread_maskers({each.call.run.thread_id for each in found})
    covered = Call.objects.filter(standing__in=found).values_list("standing")
    uses = dict(covered.annotate(Count("id")))
    live = set(in_force(Standing.objects.filter(call__in=[each.pk for each in found])))
    for each in found:
        masker = maskers[each.call.run.thread_id]
        each.args = masker.args(each.call.name, each.call.args)
        each.in_force = each in live and each.span in each.agent.live_policy.spans
        each.words, each.when = masker.text(each.words), masker.text(each.when)
        each.uses = uses.get(each.pk, 0)
    return found


@transaction.atomic
def revoke(standing_id: UUID, *, acting_user: Actor) -> Standing:
    """It waits for the calls that are starting under it, and then allows no more."""
    found = visible_to(acting_user).select_for_update(no_key=True, of=["self"])
    if (standing := found.filter(pk=standing_id).first()) is None:
        raise NotFound("There is no such standing approval.")
    if not (acting_user.is_operator or standing.agent_id in access.reviewed_agents(acting_user)):
        raise Forbidden("A reviewer of this agent, or an operator, can revoke it.")
    if standing.revoked_at:
        raise Conflict(f"{standing.revoked_by} has already revoked this standing approval.")
    standing.revoked_at, standing.revoked_by = timezone.now(), acting_user.name
    standing.save(update_fields=["revoked_at", "revoked_by"])
    _log("standing.revoked", standing, acting_user)
    return standing


def _log(kind: str, standing: Standing, actor: Actor, **more: Any) -> None:
    """The log outlasts retention, and a condition may quote the call's arguments."""
    facts = {"agent": standing.call.run.agent.slug, "tool": standing.tool, "for": standing.span}
    facts["when"] = standing.when and fingerprint(standing.when)
    audit.record(kind, actor=actor.name, subject=str(standing.pk), **facts, **more)
