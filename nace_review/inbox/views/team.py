"""What the desk posts besides decisions: claims, handovers, who is looking, and overrules."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.inbox.views.decisions import explaining, say, written
from nace_review.ledger import assignments, overrules, viewings
from nace_review.ledger.models import Call, Decision
from nace_review.runs import access


@require_POST
@requires()
@explaining
def assign(request: ActorRequest, model: type[assignments.Card], **ids: UUID) -> HttpResponse:
    """`to` is `me`, `anyone`, `user:NAME` or `group:NAME`."""
    (card_id,), actor, force = ids.values(), request.actor, "force" in request.POST
    kind, _, name = request.POST.get("to", "").partition(":")
    if kind == "me":
        assignments.claim(model, card_id, acting_user=actor, force=force)
    elif kind == "anyone":
        assignments.release(model, card_id, acting_user=actor, force=force)
    else:
        user, group = (name if kind == each else "" for each in ("user", "group"))
        assignments.hand_over(
            model, card_id, acting_user=actor, user=user, group=group, force=force
        )
    return HttpResponse(status=204)


@require_POST
@requires(Role.REVIEWER, Role.OPERATOR)
@explaining
def viewing(request: ActorRequest, model: type[assignments.Card], **ids: UUID) -> HttpResponse:
    card = _queued(request, model, *ids.values())
    viewings.note_viewing(card.id, request.actor)
    others = viewings.others_viewing(card.id, request.actor)
    verb = "has" if len(others) == 1 else "have"
    return say(f"{', '.join(others)} also {verb} this open" if others else "")


@require_safe
@requires(Role.REVIEWER, Role.OPERATOR)
@explaining
def candidates(request: ActorRequest, model: type[assignments.Card], **ids: UUID) -> HttpResponse:
    users, groups = assignments.candidates(_queued(request, model, *ids.values()))
    found = {"group": groups, "user": [name for name in users if name != request.actor.name]}
    return render(request, "inbox/candidates.html", {"candidates": found})


def _queued(request: ActorRequest, model: type[assignments.Card], card_id: UUID) -> Any:
    columns = {field.name for field in model._meta.fields} - {"args", "edited_args", "value"}
    card = get_object_or_404(model._default_manager.only(*columns), id=card_id)
    if not access.RunScope.of(request.actor).sees(card.agent_id):
        raise Forbidden("You are not a reviewer of this agent.")
    return card


@require_POST
@requires()
def overrule(request: ActorRequest, call_id: UUID) -> HttpResponse:
    """From a call's record. Without a reason, it only tells the thread to try again."""
    actor = request.actor
    get_object_or_404(Call.objects.visible_to(actor).only("id"), id=call_id)
    try:
        if "message" in request.POST:
            overrules.overrule(call_id, Decision(**written(request)), acting_user=actor)
            messages.success(request, "The block is overruled. That exact call may run once.")
        if "try_again" in request.POST:
            return redirect(f"/runs/{overrules.try_again(call_id, acting_user=actor).id}/")
    except (Conflict, Invalid) as error:
        messages.error(request, str(error))
    return redirect(f"/history/{call_id}/")
