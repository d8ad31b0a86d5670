from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from gate.core.policy import LearntStep, Thresholds
from gate.core.text import storable
from gate.errors import GateError
from gate.judges.encoder import shared_encoder
from gate.judges.estimate.weights import Weights
from gate.judges.settings import SHADOW, judge_name
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent, AgentKind
from nace_review.errors import Conflict
from nace_review.judging import actions, figures, scorecard, training
from nace_review.judging.models import Candidate
from nace_review.policies.replay import replay

NEWEST = 50
REPLAYED = 5000


@require_safe
@requires(Role.OPERATOR)
def overview(request: ActorRequest) -> HttpResponse:
    judge = judge_name()
    candidates = Candidate.objects.select_related("agent__policy", "applied_as__agent__policy")
    context = {
        "judge": judge,
        "no_encoder": None if judge or shared_encoder().soon() else shared_encoder(),
        "weeks": scorecard.WEEKS,
        "agents": [_standing_of(agent) for agent in _judged_agents()],
        "candidates": candidates[:NEWEST],
    }
    return render(request, "judging/overview.html", context)


def _judged_agents() -> list[Agent]:
    """A front desk calls no tool."""
    return list(Agent.objects.exclude(kind=AgentKind.FRONT_DESK).select_related("policy"))


def _standing_of(agent: Agent) -> dict[str, Any]:
    sides = []
    if shadow := judge_name(SHADOW):
        names = (f"Live: {judge_name() or 'the local estimate'}", f"Shadow: {shadow}")
        sides = list(zip(names, scorecard.beside_shadow(agent, shadow), strict=True))
    return {
        "agent": agent,
        "scorecard": scorecard.scorecard_of(agent),
        "sides": sides,
        "why_not_yet": training.why_not_yet(agent),
    }


@require_POST
@requires(Role.OPERATOR)
def train(request: ActorRequest) -> HttpResponse:
    agent = get_object_or_404(Agent, slug=storable(request.POST.get("agent", "")))
    try:
        found = training.train_on_decisions(agent, acting_user=request.actor)
    except GateError as error:
        messages.error(request, f"{agent.name}: {error}")
        return redirect("judge")
    return redirect("candidate", found.pk)


@require_safe
@requires(Role.OPERATOR)
def candidate(request: ActorRequest, number: int) -> HttpResponse:
    found = get_object_or_404(Candidate, pk=number)
    agents = [agent for agent in _judged_agents() if found.fits(agent)]
    open_to = [] if found.state == "applied" else agents
    steps = found.result["policy"].get("local", {}).get("steps", ())
    context = {
        "candidate": found,
        "rows": figures.compared(found.result["evaluations"]),
        "changes": _changes(found.result["replaces"], found.result["policy"]),
        "agents": open_to,
        "bound": ", if every estimate is high enough" if steps else "",  # a replay has none
        "steps": [LearntStep(**step) for step in steps],
        "replays": [(a, replay(a, actions.policy_with(found, a), REPLAYED)) for a in open_to],
        "idle": found.result["judge"] != (judge_name() or "local estimate"),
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
    return [(label, before.get(label, "–"), after[label]) for label in after]


def _settings(section: dict[str, Any]) -> dict[str, Any]:
    if "thresholds" in section:
        return {
            field.title or name: section["thresholds"][name]
            for name, field in Thresholds.model_fields.items()
        }
    local = section["local"]
    weights = local["weights"] and Weights.from_json(local["weights"])
    return {
        "Allow from a local estimate of": "never"
        if local["allow_at"] is None
        else local["allow_at"],
        "Kinds of step learnt": len(local.get("steps", ())),
        "Uses the encoder": "if on" if not weights else "yes" if weights.needs_encoder else "no",
    }
