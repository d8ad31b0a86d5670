"""Who is to look at a waiting card. That is advice: it gives no right, and takes none away."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.ledger import Status
from nace_review.accounts.actor import Actor, person
from nace_review.accounts.roles import ALL_ROLES
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.ledger import quorums, writes
from nace_review.ledger.decisions import what_became_of, what_became_of_question
from nace_review.ledger.models import Call
from nace_review.runs import access, interrupts
from nace_review.runs.models import Interrupt

Card = Call | Interrupt


@transaction.atomic
def claim(model: type[Card], card_id: UUID, *, acting_user: Actor, force: bool = False) -> None:
    """Of two people, the second gets a Conflict. `force` takes the card from a colleague."""
    card = _lock(model, card_id, acting_user, force)
    if not _can_help([acting_user], card):
        raise Forbidden("You can't approve this, so leave it to someone who can.")
    _assign(card, {"user": acting_user.name}, "claimed", acting_user.name)


@transaction.atomic
def release(model: type[Card], card_id: UUID, *, acting_user: Actor, force: bool = False) -> None:
    _assign(_lock(model, card_id, acting_user, force), None, "released", acting_user.name)


@transaction.atomic
def hand_over(
    model: type[Card],
    card_id: UUID,
    *,
    acting_user: Actor,
    user: str = "",
    group: str = "",
    force: bool = False,
) -> None:
    card = _lock(model, card_id, acting_user, force)
    if bool(user) == bool(group):
        raise Invalid({"user": "Name either a user or a group."})
    users, groups = candidates(card)
    if user and user not in users:
        raise Invalid({"user": "Nobody of that name can approve this."})
    if group and group not in groups:
        raise Invalid({"group": "Nobody in a group of that name can approve this."})
    card.handed_at = timezone.now()
    _assign(card, {"user": user} if user else {"groups": [group]}, "handed_over", acting_user.name)


def candidates(card: Card) -> tuple[list[str], list[str]]:
    """The people whose approval or answer would count now, and their groups."""
    able = _can_help(people(), card)
    groups = {name for each in able for name in each.group_names} - ALL_ROLES
    return sorted(each.name for each in able), sorted(groups)


def people() -> list[Actor]:
    return [
        person(each.pk, each.username, each.is_superuser, {g.pk: g.name for g in each.groups.all()})
        for each in User.objects.filter(is_active=True).prefetch_related("groups")
    ]


def escalate_overdue(limit: int = 500) -> None:
    """Hands calls to the groups that their rules name, whoever had claimed them."""
    due = Call.objects.filter(status=Status.PENDING, escalate_at__lte=Now()).defer("args", "search")
    for call_id in due.order_by("escalate_at").values_list("id", flat=True)[:limit]:
        with transaction.atomic():
            for call in due.select_for_update(no_key=True, skip_locked=True).filter(id=call_id):
                _escalate(call)


def _escalate(call: Call) -> None:
    now = max(timezone.now(), call.escalate_at or call.created_at)  # Postgres's clock may be ahead
    reached = [
        name for at, names in quorums.escalations(call).items() if at <= now for name in names
    ]
    call.escalated_at = now
    quorums.require(call, call.quorum)
    call.save(update_fields=["escalated_at", "escalate_at"])
    if reached:
        call.handed_at = now
        _assign(call, {"groups": list(dict.fromkeys(reached))}, "escalated", "system")


def _can_help(actors: list[Actor], card: Card) -> list[Actor]:
    groups, own = access.reviewer_groups()[card.agent_id], card.agent.forbid_self_approval
    return [
        each
        for each in actors
        if access.reviews(each, groups)
        and not access.needs_another(each, card.run.starter_id, own)
        and (isinstance(card, Interrupt) or quorums.may(each, "approve", card))
    ]


def _lock(model: type[Card], card_id: UUID, actor: Actor, force: bool) -> Card:
    visible = Call.objects.visible_to(actor) if model is Call else access.visible_interrupts(actor)
    card: Card | None = (
        visible.select_for_update(no_key=True, of=["self"]).filter(id=card_id).first()
    )
    if card is None:
        raise NotFound(f"There is no such {model.__name__.lower()}.")
    if not actor.is_operator and card.agent_id not in access.reviewed_agents(actor):
        raise Forbidden("You are not a reviewer of this agent.")
    if card.status != "pending":
        ended = what_became_of(card) if isinstance(card, Call) else what_became_of_question(card)
        raise Conflict(ended)
    holder = (card.assignee or {}).get("user", actor.name)
    if holder != actor.name and not force:
        raise Conflict(f"{holder} already has this card.")
    return card


def _assign(card: Card, assignee: dict[str, Any] | None, how: str, actor: str) -> None:
    if assignee == card.assignee and how in ("claimed", "released"):
        return
    kind = f"{type(card).__name__.lower()}.{how}"
    audit.record(kind, actor=actor, subject=str(card.id), before=card.assignee, after=assignee)
    card.assignee = assignee
    card.save(update_fields=["assignee", "handed_at"])
    if isinstance(card, Call):
        writes.publish(card, changed=True)
    else:
        interrupts.publish(card, changed=True)
