"""The desk: the queue beside one card. With `?part=`, just the piece that the page wants anew."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.inbox import questions
from nace_review.inbox.card import Card
from nace_review.inbox.queue import MAX_ROWS, ORDERS, PAGE, Queue, QueueFilters, queue_for
from nace_review.inbox.team import CallTeam, Team
from nace_review.ledger.models import Call
from nace_review.runs import access


def call_for(request: ActorRequest, call_id: UUID | str) -> Call:
    calls = Call.objects.visible_to(request.actor).detailed().select_related(*Card.RELATED)
    unused = ("brief__sent", "run__input", "run__output", "run__said")
    return get_object_or_404(calls.defer(*unused), id=call_id)


def question_for(request: ActorRequest, interrupt_id: UUID | str) -> questions.QuestionCard:
    interrupts = access.visible_interrupts(request.actor).select_related("run", "agent__policy")
    return questions.QuestionCard(get_object_or_404(interrupts, id=interrupt_id))


@require_safe
@requires()
def inbox(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    if not actor.roles:
        raise PermissionDenied("You have no role yet. Ask an operator to give you one.")
    if "part" not in request.GET and not actor.has(Role.REVIEWER, Role.OPERATOR):
        return redirect("/runs/")
    queue = queue_for(actor, QueueFilters.read(request.GET))
    if request.GET.get("part") == "queue":
        return render(request, "inbox/rows.html", {"queue": queue})
    if not queue.rows or request.GET.get("part"):
        return _desk(request, {"detail": "inbox/nothing.html"}, queue)
    first = queue.rows[0]
    detail = _call_detail if first.type == "call" else _interrupt_detail
    return _desk(request, detail(request, first.id), queue)


@require_safe
@requires()
def card(request: ActorRequest, call_id: UUID) -> HttpResponse:
    return _desk(request, _call_detail(request, call_id) | {"opened": True})


@require_safe
@requires()
def interrupt(request: ActorRequest, interrupt_id: UUID) -> HttpResponse:
    return _desk(request, _interrupt_detail(request, interrupt_id) | {"opened": True})


@require_safe
@requires(Role.OPERATOR)
def judge_banner(request: ActorRequest) -> HttpResponse:
    return render(request, "parts/judge_banner.html")


def _desk(
    request: ActorRequest, context: dict[str, Any], queue: Queue | None = None
) -> HttpResponse:
    if request.GET.get("part") == "card":
        return render(request, context["detail"], context)
    queue = queue or queue_for(request.actor, QueueFilters.read(request.GET))
    shared = {"queue": queue, "orders": ORDERS, "page_rows": PAGE, "max_rows": MAX_ROWS}
    return render(request, "inbox/desk.html", context | shared)


def _call_detail(request: ActorRequest, call_id: UUID | str) -> dict[str, Any]:
    call = call_for(request, call_id)
    shown = {"detail": "inbox/card.html", "card": Card(call), "call": call}
    return shown | _rights(CallTeam(call, request.actor))


def _interrupt_detail(request: ActorRequest, interrupt_id: UUID | str) -> dict[str, Any]:
    question = question_for(request, interrupt_id)
    found = question.interrupt
    return _rights(Team(found, request.actor)) | {
        "detail": "inbox/interrupt.html",
        "interrupt": found,
        "card": question,
        "form": questions.answer_form(found),
        "takes_text": questions.takes_text(found),
    }


def _rights(team: Team) -> dict[str, Any]:
    return {"team": team, "may_reject": team.reviews, "may_approve": team.may_approve}
