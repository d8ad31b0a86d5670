"""The list of runs, and a run's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any
from uuid import UUID, uuid4

from django import forms
from django.contrib import messages
from django.db.models import Count, F, Min
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from gate.core.ledger import Status
from gate.core.media import scrub_media
from nace_review.accounts.access import ActorRequest, requires
from nace_review.agents.inputs import takes_messages, words_of
from nace_review.agents.models import INPUT, Agent
from nace_review.errors import Conflict, Invalid
from nace_review.front_desk.tree import tree_of
from nace_review.inbox.views.images import serve_image
from nace_review.ledger.masking import thread_masker, thread_maskers
from nace_review.run_pages.forms import StartForm
from nace_review.run_pages.timeline import end_of_page_with, read_page
from nace_review.runs import access
from nace_review.runs.models import Run, RunMessage, RunStatus

PAGE = 50


class RunFilter(forms.Form):
    agent = forms.ChoiceField(required=False)
    status = forms.ChoiceField(required=False, choices=[("", "Any"), *RunStatus.choices])
    thread = forms.CharField(required=False, strip=False)
    before = forms.UUIDField(required=False)


class PositionForm(forms.Form):
    since = forms.DateTimeField(required=False)
    before = forms.DateTimeField(required=False)
    at = forms.DateTimeField(required=False)  # a moment that the page must show


@require_safe
@requires()
def run_list(request: ActorRequest) -> HttpResponse:
    actor, form = request.actor, RunFilter(request.GET)
    agents = access.visible_agents(actor).values_list("slug", "name")
    form.fields["agent"].choices = [("", "Any"), *agents]  # type: ignore[attr-defined]
    found = []
    if form.is_valid():
        columns = {"agent": "agent__slug", "before": "id__lt"}
        chosen = {columns.get(k, k): v for k, v in form.cleaned_data.items() if v}
        runs = access.visible_runs(actor).filter(**chosen).order_by("-id")
        shown = ("id", "status", "started_by", "created_at", "finished_at")
        found = list(runs.values(*shown, agent_name=F("agent__name"))[: PAGE + 1])
    _add_requests(found[:PAGE])
    older = found[PAGE - 1]["id"] if len(found) > PAGE else None
    return render(request, "runs/list.html", {"form": form, "runs": found[:PAGE], "older": older})


def _add_requests(runs: list[Any]) -> None:
    """What the person asked, which tells one run from the next."""
    by_id = {run["id"]: run for run in runs}
    firsts = RunMessage.objects.filter(run__in=by_id).values("run").annotate(first=Min("id"))
    lines = RunMessage.objects.filter(id__in=firsts.values("first"))
    found = list(lines.values_list("run", "thread", "message"))
    maskers = thread_maskers([thread_id for _, thread_id, _ in found])
    for run_id, thread_id, message in found:
        if message["role"] == "user":
            by_id[run_id]["request"] = maskers[thread_id].text(message["text"])


def _run_for(request: ActorRequest, run_id: UUID) -> Run:
    runs = access.visible_runs(request.actor).select_related("agent__policy", "thread")
    return get_object_or_404(runs.defer("said", "context"), id=run_id)


@require_safe
@requires()
def run_page(request: ActorRequest, run_id: UUID, live: bool = False) -> HttpResponse:
    """With `live`, only the parts that change."""
    actor, run, place = request.actor, _run_for(request, run_id), PositionForm(request.GET)
    if not place.is_valid():
        raise Http404
    masker = thread_masker(run.thread_id)
    in_thread = access.visible_runs(actor).filter(thread=run.thread_id)
    so_far, user_input = in_thread.filter(id__lte=run.id), run.agent.live_policy.user_input
    if at := place.cleaned_data.pop("at"):
        place.cleaned_data["before"] = end_of_page_with(so_far, at)
    timeline = read_page(so_far, masker, user_input, **place.cleaned_data)
    later = in_thread.filter(id__gt=run.id).order_by("-id").values_list("id", flat=True).first()
    owns = access.owns(actor, run)
    may_start = owns and actor.is_developer and not (later or run.outside or run.thread.purged_at)
    ungated = run.calls.filter(status=Status.UNGATED)
    context = {
        "run": run,
        "timeline": timeline,
        "in_the_past": place.cleaned_data["before"],
        "later": later,
        "tree": tree_of(run, actor),
        "ungated": Counter(dict(ungated.values_list("name").annotate(Count("id")))),
        "input": masker.args(INPUT, scrub_media(_beyond_messages(run.input, run.agent))),
        "said": [] if run.transcript.exists() else masker.text(_opening_words(run)),
        "result": masker.text(_beyond_messages(run.output, run.agent)),
        "error": masker.text(run.error),
        "traceback": masker.text(run.traceback) if actor.is_developer else "",
        "may_cancel": owns and run.active,
        "may_retry": may_start and run.status == RunStatus.FAILED,
        "may_continue": may_start and takes_messages(run.agent) and run.agent.enabled,
    }
    if live:
        return render(request, "runs/live.html", context)
    return render(
        request, "runs/run.html", context | {"start": StartForm(run.agent), "key": uuid4()}
    )


def _opening_words(run: Run) -> list[str]:
    """What the person said, for a run whose messages no worker has saved."""
    sent = takes_messages(run.agent) and (run.input or {}).get("messages")
    return words_of({"messages": sent or []})[-1:]


def _beyond_messages(state: Any, agent: Agent) -> Any:
    """What the timeline does not already show."""
    if isinstance(state, dict) and takes_messages(agent):
        return {name: value for name, value in state.items() if name != "messages"} or None
    return state


@require_POST
@requires()
def change(request: ActorRequest, run_id: UUID, action: Callable[..., Run]) -> HttpResponse:
    run = _run_for(request, run_id)
    try:
        action(run.id, acting_user=request.actor)
    except (Conflict, Invalid) as error:
        messages.error(request, str(error))
    return redirect("runs:run", run.id)


@require_safe
@requires()
def image(request: ActorRequest, run_id: UUID, line_id: int, digest: str) -> HttpResponse:
    lines = RunMessage.objects.filter(run=run_id, run__in=access.visible_runs(request.actor))
    line = get_object_or_404(lines.only("thread", "images"), id=line_id)
    if digest not in line.images:
        raise Http404
    return serve_image(request, line.thread_id, digest)
