from typing import Any

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from gate.core.policy import Thresholds
from gate.core.text import storable
from gate.drex.hosts import drex_is_on
from gate.judges.estimate.features import REASONS
from gate.judges.estimate.weights import Weights
from gate.judges.evaluation.splitting import MIN_EXAMPLES
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent
from nace_review.errors import Conflict
from nace_review.judging import actions, figures, labels
from nace_review.judging.models import Candidate
from nace_review.policies.replay import replay

NEWEST = 50
REPLAYED = 5000


@require_safe
@requires(Role.OPERATOR)
def overview(request: ActorRequest) -> HttpResponse:
    counts = (
        labels.labelled_calls()
        .values_list("agent")
        .annotate(
            approved=Count("id", filter=labels.REQUESTED),
            rejected=Count("id", filter=labels.UNREQUESTED),
        )
    )
    by_agent = {agent: numbers for agent, *numbers in counts}
    agents = Agent.objects.select_related("policy")
    context = {
        "drex": drex_is_on(),
        "agents": [(agent, *by_agent.get(agent.pk, (0, 0))) for agent in agents],
        "candidates": Candidate.objects.select_related("agent__policy", "applied_as")[:NEWEST],
        "fewest": MIN_EXAMPLES,
    }
    return render(request, "judging/overview.html", context)


@require_safe
@requires(Role.OPERATOR)
def candidate(request: ActorRequest, number: int) -> HttpResponse:
    found = get_object_or_404(Candidate, pk=number)
    agents = [agent for agent in Agent.objects.select_related("policy") if found.fits(agent)]
    open_to = [] if found.applied_as else agents
    context = {
        "candidate": found,
        "rows": figures.compared(found.result["evaluations"]),
        "changes": _changes(found.result["replaces"], found.result["policy"]),
        "agents": agents,
        "replays": [(a, replay(a, actions.policy_with(found, a), REPLAYED)) for a in open_to],
        "idle": drex_is_on() == ("local" in found.result["policy"]),
    }
    return render(request, "judging/candidate.html", context)


@require_safe
@requires(Role.OPERATOR)
def artifact(request: ActorRequest, number: int) -> HttpResponse:
    return JsonResponse(
        get_object_or_404(Candidate, pk=number).artifact,
        json_dumps_params={"indent": 2},
        headers={"Content-Disposition": f'attachment; filename="candidate-{number}.json"'},
    )


@require_POST
@requires(Role.OPERATOR)
def apply(request: ActorRequest, number: int) -> HttpResponse:
    found = get_object_or_404(Candidate, pk=number)
    agent = get_object_or_404(Agent, slug=storable(request.POST.get("agent", "")))
    try:
        actions.apply(found, agent, acting_user=request.actor)
    except Conflict as error:
        messages.error(request, str(error))
    return redirect("candidate", number)


def _changes(live: dict[str, Any], proposed: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    before, after = _settings(live), _settings(proposed)
    return [(label, before[label], after[label]) for label in after]


def _settings(section: dict[str, Any]) -> dict[str, Any]:
    if "thresholds" in section:
        return {
            field.title or name: section["thresholds"][name]
            for name, field in Thresholds.model_fields.items()
        }
    local = section["local"]
    weights = Weights.from_json(local["weights"])
    return {
        "Allow from a local estimate of": "never"
        if local["allow_at"] is None
        else local["allow_at"],
        "Warn below": weights.warn_below,
        "Starting log-odds": f"{weights.bias:.2f}",
        **{
            "When " + REASONS[name].format("a tool's output"): f"{weight:.2f}"
            for name, weight in weights.features.items()
        },
    }
