from django.contrib import messages
from django.db.models import Count, OuterRef, Q, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.actions import proposals
from nace_review.agents.models import Agent, ProposalAnswer, ProposedChange, Tool
from nace_review.errors import Conflict
from nace_review.runs.access import visible_runs


@require_safe
@requires(Role.DEVELOPER, Role.OPERATOR)
def agents(request: ActorRequest) -> HttpResponse:
    latest = visible_runs(request.actor).filter(agent=OuterRef("pk")).order_by("-id")
    rows = (
        Agent.objects.select_related("inspection")
        .prefetch_related("reviewer_groups", "proposed")
        .annotate(
            tool_count=Count("tools", filter=Q(tools__gone=False)),
            last_run=Subquery(latest.values("created_at")[:1]),
        )
        .order_by("slug")
    )
    unconfirmed = {
        tool.agent_id
        for tool in Tool.objects.filter(from_server=True, in_graph=True).select_related("agent")
        if tool.awaits_confirmation
    }
    has_projects = any(agent.shown_project for agent in rows)
    context = {"agents": rows, "unconfirmed": unconfirmed, "has_projects": has_projects}
    return render(request, "agents/list.html", context)


@require_POST
@requires(Role.DEVELOPER, Role.OPERATOR)
def decline(request: ActorRequest, number: int) -> HttpResponse:
    try:
        if not (proposal := ProposedChange.objects.filter(pk=number).first()):
            raise Conflict(proposals.GONE)
        reason = request.POST.get("reason", "").strip()
        proposals.close_proposal(proposal, accepted=False, reason=reason, acting_user=request.actor)
        told = "" if proposal.author == request.actor.name else f" {proposal.author} is told."
        messages.success(request, f"The proposal is closed, and nothing has changed.{told}")
    except Conflict as error:
        messages.error(request, str(error))
    return redirect("agents")


@require_POST
@requires(Role.DEVELOPER, Role.OPERATOR)
def dismiss(request: ActorRequest, number: int) -> HttpResponse:
    ProposalAnswer.objects.filter(pk=number, author=request.actor.name).delete()
    return HttpResponse()  # which takes the banner's place
