"""A front desk's pages, and the answer to its card."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.db.models import Count, Q
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from gate.errors import GateError
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.actions import proposals
from nace_review.agents.actions.privileges import NeedsOperator
from nace_review.agents.models import Agent, AgentKind, ProposedChange, Subject
from nace_review.errors import Conflict, Invalid, ReviewError
from nace_review.front_desk import actions
from nace_review.front_desk.forms import IntentForm, OutOfScopeForm
from nace_review.front_desk.models import Intent
from nace_review.ledger import decisions
from nace_review.runs import access

SHOWN = 50
NOBODY = "(none)"  # no intent can have this name
staff = requires(Role.DEVELOPER, Role.OPERATOR)
form_page = require_http_methods(["GET", "HEAD", "POST"])


def _desk(slug: str) -> Agent:
    return get_object_or_404(Agent.objects, slug=slug, kind=AgentKind.FRONT_DESK)


@require_safe
@staff
def overview(request: ActorRequest, slug: str) -> HttpResponse:
    desk = _desk(slug)
    counted = desk.intents.annotate(count=Count("example", filter=Q(example__live=True)))
    answers = desk.examples.filter(live=False).select_related("intent").order_by("-id")
    context = {
        "desk": desk,
        "intents": counted.select_related("agent").order_by("name"),
        "out_of_scope": desk.examples.filter(live=True, intent=None).count(),
        "new": answers.count(),
        # They are other people's requests, whose runs a developer may not see.
        "answers": answers[:SHOWN] if access.RunScope.of(request.actor).sees(desk.pk) else None,
        "trainings": desk.trainings.all()[:5],
    }
    return render(request, "front_desk/overview.html", context)


@form_page
@staff
def intent(request: ActorRequest, slug: str) -> HttpResponse:
    desk, name = _desk(slug), request.GET.get("name")
    if name and not name.isprintable():
        raise Http404
    proposal = proposals.find_proposal(desk, Subject.INTENT, request.GET.get("proposal", ""))
    if "proposal" in request.GET and not proposal:
        messages.error(request, proposals.GONE)
        return redirect("front_desk:overview", slug)
    row = desk.intents.filter(name=name).first() if name else Intent(desk=desk)
    if row is None:
        return _intent_is_gone(request, desk)
    if proposal:
        row = desk.intents.filter(name=proposal.name).first() or row
    if row.pk and "delete" in request.POST:
        actions.delete_intent(row, acting_user=request.actor)
        messages.success(request, f"{row.name} is deleted, with its examples.")
        return redirect("front_desk:overview", slug)
    live = _examples(desk, row) if row.pk else []
    initial = proposal.posted if proposal else {"examples": live, "shown": live}
    context: dict[str, Any] = {"desk": desk, "proposal": proposal, "deletable": name}
    context["title"] = row.name or "Add an intent"
    form = IntentForm(request.POST or None, instance=row, initial=initial, label_suffix="")
    try:
        if form.is_valid():
            messages.success(request, _save_intent(request, form, live, proposal))
            return redirect("front_desk:overview", slug)
    except ReviewError as error:
        form.add_error(None, str(error))
        context["may_propose"] = isinstance(error, NeedsOperator)
    return render(request, "front_desk/form.html", context | {"form": form})


def _intent_is_gone(request: ActorRequest, desk: Agent) -> HttpResponse:
    gone = "That intent was renamed or deleted."
    if "examples" not in request.POST:
        messages.warning(request, gone)
        return redirect("front_desk:overview", desk.slug)
    messages.error(request, f"Nothing was saved. {gone} Save again to add this as a new one.")
    form = IntentForm(initial=request.POST.dict() | {"shown": ""}, label_suffix="")
    context = {"desk": desk, "form": form, "title": "Add an intent", "action": request.path}
    return render(request, "front_desk/form.html", context)


@transaction.atomic
def _save_intent(
    request: ActorRequest, form: IntentForm, live: list[str], proposal: ProposedChange | None
) -> str:
    """Saves or proposes it, as the button said, and says what was done."""
    row, actor = form.instance, request.actor
    if "propose" in request.POST:
        posted = {field: request.POST.get(field, "") for field in form.fields}
        name = proposal.name if proposal else request.GET.get("name") or row.name
        proposals.propose_change(row.desk, Subject.INTENT, posted, name=name, acting_user=actor)
        return proposals.PROPOSED
    if proposal and actor.is_operator:
        proposals.close_proposal(proposal, accepted=True, acting_user=actor)
    actions.save_intent(row, form.examples_beside(live), acting_user=actor)
    return f"{row.name} is saved."


@form_page
@staff
def out_of_scope(request: ActorRequest, slug: str) -> HttpResponse:
    desk = _desk(slug)
    live = _examples(desk, None)
    initial = {"examples": live, "shown": live}
    form = OutOfScopeForm(request.POST or None, initial=initial, label_suffix="")
    if form.is_valid():
        actions.set_out_of_scope(desk, form.examples_beside(live), acting_user=request.actor)
        messages.success(request, "The examples are saved.")
        return redirect("front_desk:overview", slug)
    context = {"desk": desk, "form": form, "title": "Out of scope"}
    return render(request, "front_desk/form.html", context)


def _examples(desk: Agent, row: Intent | None) -> list[str]:
    return list(desk.examples.filter(intent=row, live=True).values_list("text", flat=True))


@require_POST
@staff
def train(request: ActorRequest, slug: str) -> HttpResponse:
    try:
        done = actions.train(_desk(slug), acting_user=request.actor)
        messages.success(request, f"It did better, so version {done.number} is live.")
    except (GateError, Conflict) as error:
        messages.warning(request, f"Nothing changed. {error}")
    return redirect("front_desk:overview", slug)


@require_POST
@staff
def discard(request: ActorRequest, slug: str) -> HttpResponse:
    desk, key = _desk(slug), request.POST.get("example", "")
    if access.RunScope.of(request.actor).sees(desk.pk) and key.isdecimal():
        for example in desk.examples.filter(live=False, pk=int(key[:18])):
            actions.discard_answer(example, acting_user=request.actor)
    return redirect("front_desk:overview", slug)


@require_POST
@requires()
def route(request: ActorRequest, interrupt_id: UUID) -> HttpResponse:
    found = get_object_or_404(access.visible_interrupts(request.actor), id=interrupt_id)
    decisions.require_may_answer(request.actor, found)
    labels = {}
    for number in (found.response_schema or {}).get("required", ()):
        chosen = request.POST.get(f"clause-{number}") or request.POST.get(f"other-{number}")
        if not chosen:
            raise Invalid({f"Clause {number}": "Choose who takes it."})
        labels[number] = None if chosen == NOBODY else chosen
    decisions.answer(found.id, labels, acting_user=request.actor)
    return HttpResponse(status=204)
