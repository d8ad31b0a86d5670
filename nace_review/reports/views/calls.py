"""The history of calls, and one call's whole record."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from gate.core.verdict import Basis
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent, Tool
from nace_review.errors import Busy, Invalid
from nace_review.inbox.card import Card
from nace_review.inbox.team import CallTeam
from nace_review.ledger import marks
from nace_review.ledger.models import Call, Mark
from nace_review.reports import export, search
from nace_review.reports.filters import Dated, FilterForm, Filters
from nace_review.reports.listing import UNRULED
from nace_review.runs import access

SUGGESTED_TOOLS = 300
_FIRED = {
    Basis.RULE: "a rule",
    Basis.BUDGET: "a budget",
    Basis.STANDING: "a standing approval",
    Basis.JUDGE_FAILED: "what to do when the judge fails",
    Basis.TOO_LARGE: "the judge’s size limit",
    Basis.UNSURE: "the limit on what a judge may allow",
    Basis.INVALID: "the check against the tool’s schema, which comes before the policy",
    Basis.RISK: "the risk threshold",
    Basis.UNASKED_DESTRUCTIVE: "the destructive and asked-for thresholds",
    Basis.DESTRUCTIVE: "the destructive threshold",
    Basis.QUESTION: "an extra question",
    Basis.DESTINATION: "the check on destinations",
    Basis.OVERRULED: "a reviewer’s overruling of the judge",
    Basis.LOW_RISK: "no rule and no threshold",
    Basis.READ_ONLY: "the read-only flag, with Drex off",
    Basis.KEYLESS: "the default with Drex off",
    Basis.LOCAL_ESTIMATE: "the local estimate, with Drex off",
}


@require_safe
@requires()
def history(request: ActorRequest) -> HttpResponse:
    form, actor = FilterForm(_query(request)), request.actor
    valid = form.is_valid()
    filters = Filters(**form.cleaned_data)
    before = _cursor(request)
    page = search.page(actor, filters, before) if valid else search.ResultPage([], None)
    agents = Agent.with_removed.only("slug", "name").in_bulk()
    for call in page.calls:
        call.agent = agents[call.agent_id]
    known = list(agents) if actor.is_operator else access.reviewed_agents(actor)
    tools = Tool.objects.filter(agent__in=known).values_list("name", flat=True).distinct()
    context = {
        "form": form,
        "filters": filters,
        "filtered": filters != Filters(),
        "page": page,
        "before": before,
        "agents": sorted({(agents[key].slug, agents[key].name) for key in known if key in agents}),
        "tools": tools[:SUGGESTED_TOOLS],
    }
    return render(request, "history/calls.html", context, status=200 if valid else 400)


def _query(request: ActorRequest) -> dict[str, Any]:
    """A reader's "yesterday" is about decisions. The API's default is the time of the call."""
    return {"dated": Dated.DECIDED} | request.GET.dict()


def _cursor(request: ActorRequest) -> UUID | None:
    with suppress(ValueError):
        return UUID(given) if (given := request.GET.get("before")) else None
    raise BadRequest("`before` is not the id of a call.")


@require_safe
@requires()
def download(request: ActorRequest, form: str) -> HttpResponseBase:
    try:
        return export.response(request.actor, Filters.parse(_query(request)), form, for_excel=True)
    except Invalid:
        return history(request)
    except Busy as busy:
        messages.error(request, str(busy))
        return redirect(f"{reverse('history:calls')}?{request.GET.urlencode()}")


@require_safe
@requires()
def record(request: ActorRequest, call_id: UUID) -> HttpResponse:
    calls = Call.objects.visible_to(request.actor).select_related(*Card.RELATED, "run__thread")
    call = get_object_or_404(calls.detailed().defer("run__input", "run__output"), id=call_id)
    context = {"call": call, "card": Card(call), "fired": _FIRED.get(Basis(call.basis))}
    context["team"] = CallTeam(call, request.actor)
    return render(request, "history/call.html", context | {"ruled": call.basis not in UNRULED})


@require_POST
@requires(Role.OPERATOR)
def mark(request: ActorRequest, call_id: UUID) -> HttpResponse:
    call = get_object_or_404(Call.objects.only("marked", "basis"), id=call_id)
    if call.basis in UNRULED:
        raise BadRequest("The policy made no ruling on this call.")
    word, sampled = request.POST.get("mark"), call.marked == Mark.SAMPLED
    if word not in (Mark.RIGHT, Mark.WRONG, ""):
        raise BadRequest("A mark is right or wrong.")
    try:  # The list's filters come along, so that the next of the sample is one of that list.
        filters = replace(Filters.parse(_query(request)), mark=Mark.SAMPLED)
    except Invalid as invalid:
        raise BadRequest(str(invalid)) from None
    marks.mark_ruling(call, Mark(word) if word else None, acting_user=request.actor)
    rest = search.page(request.actor, filters, None).calls if sampled else []
    following = rest[0] if rest else None
    said = f"The ruling is marked {word}." if word else "The mark is removed."
    messages.success(request, said + (" Here is the next of the sample." if following else ""))
    return redirect(reverse("history:call", args=[(following or call).id], query=request.GET))
