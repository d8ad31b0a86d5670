"""The page that starts a run, or continues a thread."""

from __future__ import annotations

from uuid import uuid4

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods

from gate.core.text import storable
from gate.core.values import digest
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent, AgentKind
from nace_review.errors import Invalid, ReviewError
from nace_review.run_pages.forms import StartForm
from nace_review.runs import access, actions
from nace_review.runs.models import Run


@require_http_methods(["GET", "HEAD", "POST"])
@requires(Role.DEVELOPER)
def start(request: ActorRequest) -> HttpResponse:
    agents = Agent.objects.exclude(kind=AgentKind.OUTSIDE)
    if not (slug := request.GET.get("agent")):
        return render(request, "runs/choose.html", {"agents": agents.filter(enabled=True)})
    agent, sent = get_object_or_404(agents, slug=storable(slug)), request.method == "POST"
    form = StartForm(agent, request if sent else None, raw=bool(request.GET.get("raw")))
    status = Invalid.status if sent else 200
    if sent and form.is_valid():
        try:
            return redirect("runs:run", _start(request, agent, form).id)
        except Invalid as invalid:
            form.add_problems(invalid)
        except ReviewError as error:
            form.context.add_error(None, str(error))
            status = error.status
    context = {"agent": agent, "start": form, "key": uuid4()}
    return render(request, "runs/start.html", context, status=status)


def _start(request: ActorRequest, agent: Agent, form: StartForm) -> Run:
    thread_id, context = request.GET.get("thread") or None, form.context.cleaned_data["context"]
    if thread_id and context is None:  # A follow-up keeps the context of the person's last run.
        own = access.visible_runs(request.actor).filter(starter=request.actor.id)
        earlier = own.filter(thread=storable(thread_id)).order_by("-id")
        context = earlier.values_list("context", flat=True).first()
    sent, key = form.value, request.POST.get("key")
    return actions.start_run(
        agent,
        sent,
        acting_user=request.actor,
        thread_id=thread_id,
        context=context,
        # A double click starts one run; going back and sending something else starts another.
        idempotency_key=digest(key, sent, context) if key else None,
    )
