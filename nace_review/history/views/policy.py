"""The policy editor, its what-if, and each agent's versions."""

from __future__ import annotations

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from pydantic import ValidationError

from gate.policy import Policy, Thresholds
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.actions import set_policy
from nace_review.agents.models import Agent
from nace_review.errors import Conflict
from nace_review.history.policies import form, settings
from nace_review.history.policies.replay import LATEST, replay

ACTIONS = ("allow", "ask", "block", "judge")
SPANS = (5000, 25_000, LATEST)  # of calls to replay; the first keeps up with a slider
MAX_NOTE = 500


def _agent(slug: str) -> Agent:
    return get_object_or_404(Agent.objects.select_related("policy"), slug=slug)


def _number(agent: Agent) -> int:
    return agent.policy.number if agent.policy else 0


def _base(request: ActorRequest) -> int:
    try:
        return int(request.POST.get("base", ""))
    except ValueError:
        raise BadRequest("`base` is not a version's number.") from None


@require_safe
@requires(Role.OPERATOR)
def overview(request: ActorRequest) -> HttpResponse:
    return render(request, "policy/agents.html", {"agents": Agent.objects.select_related("policy")})


@require_http_methods(["GET", "HEAD", "POST"])
@requires(Role.OPERATOR)
def edit(request: ActorRequest, slug: str) -> HttpResponse:
    """A post replays the draft. It applies it only if that very draft was replayed before."""
    agent, posted = _agent(slug), request.method == "POST"
    base, status = _base(request) if posted else _number(agent), 200
    draft = form.settings_of(request.POST) if posted else _first_draft(request, agent)
    context: dict[str, Any] = {"agent": agent, "draft": draft, "spans": SPANS}
    try:
        policy = settings.policy_from(draft, agent.live_policy)
    except settings.Faulty as faulty:
        context["faults"], status = faulty.remarks, 422
    else:
        fingerprint = settings.fingerprint(policy)
        if request.POST.get("apply") == fingerprint:
            if _make_live(request, agent, policy, request.POST.get("note", "")[:MAX_NOTE], base):
                return redirect("history:policy", slug)
            agent = context["agent"] = _agent(slug)
            policy = settings.policy_from(draft, agent.live_policy)
            base, status = _number(agent), 409
        elif "apply" in request.POST:
            messages.warning(request, "Not applied yet: the draft had changed. Check this replay.")
        span = next((n for n in SPANS if str(n) == request.POST.get("span")), SPANS[0])
        context |= {"fingerprint": fingerprint, "span": span, **_what_if(agent, policy, span)}
    if request.htmx:
        return render(request, "policy/what_if.html", context)
    context |= {
        "base": base,
        "note": request.POST.get("note", ""),
        "thresholds": [
            (name, field.title, draft["thresholds"][name])
            for name, field in Thresholds.model_fields.items()
        ],
        "actions": ACTIONS,
    }
    return render(request, "policy/edit.html", context, status=status)


def _first_draft(request: ActorRequest, agent: Agent) -> dict[str, Any]:
    """Other pages link here with a rule to start from."""
    policy, tool, action = agent.live_policy, request.GET.get("tool"), request.GET.get("action", "")
    try:
        return settings.written(
            policy.with_rule(tool, action) if tool and action in ACTIONS else policy
        )
    except ValidationError:
        raise BadRequest("`tool` is not a name that a rule can hold.") from None


def _what_if(agent: Agent, policy: Policy, span: int) -> dict[str, Any]:
    lines = settings.differences(agent.live_policy, policy)
    return {
        "lines": lines,
        "doubts": list(settings.doubts(policy, list(agent.tools.all()))),
        "replay": replay(agent, policy, span) if lines else None,
    }


def _make_live(request: ActorRequest, agent: Agent, policy: Policy, note: str, base: int) -> bool:
    try:
        made = set_policy(agent, policy, acting_user=request.actor, note=note, base=base)
    except Conflict as error:
        again = "Nothing was applied. The changes below are now set against that version."
        messages.error(request, f"{error} {again}")
        return False
    messages.success(request, f"Version {made.number} is live.")
    return True


@require_safe
@requires(Role.OPERATOR)
def versions(request: ActorRequest, slug: str) -> HttpResponse:
    agent = _agent(slug)
    page = Paginator(agent.versions.defer("document"), 50).get_page(request.GET.get("page"))
    return render(request, "policy/versions.html", {"agent": agent, "page": page})


@require_safe
@requires(Role.OPERATOR)
def version(request: ActorRequest, slug: str, number: int) -> HttpResponse:
    agent = _agent(slug)
    found = get_object_or_404(agent.versions, number=number)
    earlier = agent.versions.filter(number__lt=number).first()
    context = {
        "agent": agent,
        "version": found,
        "contents": settings.described(found.content),
        "made": settings.differences(earlier.content, found.content) if earlier else [],
        **_what_if(agent, found.content, SPANS[0]),
    }
    return render(request, "policy/version.html", context)


@require_POST
@requires(Role.OPERATOR)
def roll_back(request: ActorRequest, slug: str, number: int) -> HttpResponse:
    agent = _agent(slug)
    policy = get_object_or_404(agent.versions, number=number).content
    if _make_live(request, agent, policy, f"Rolled back to version {number}.", _base(request)):
        return redirect("history:versions", slug)
    return redirect("history:version", slug, number)
