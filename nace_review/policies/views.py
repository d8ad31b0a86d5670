"""The policy editor, its what-if, and each agent's versions."""

from __future__ import annotations

from copy import deepcopy
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from gate.core.policy import STRICTEST_FIRST, Policy
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.agents.actions import proposals
from nace_review.agents.models import Agent, ProposedChange, Subject
from nace_review.errors import Conflict, Forbidden
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Call
from nace_review.ledger.standing import actions as standing
from nace_review.policies import checks, form, keys, trying
from nace_review.policies.actions import accept_policy, propose_policy, require_right, set_policy
from nace_review.policies.merging import merged
from nace_review.policies.replay import LATEST, replay

SPANS = (5000, 25_000, LATEST)  # of calls to replay; the first keeps up with a slider
MAX_NOTE = 500


def _agent(slug: str) -> Agent:
    return get_object_or_404(Agent.objects.select_related("policy"), slug=slug)


def _base(request: ActorRequest) -> int:
    try:
        return int(request.POST.get("base", ""))
    except ValueError:
        raise BadRequest("`base` is not a version's number.") from None


@require_safe
@requires(Role.DEVELOPER, Role.OPERATOR)
def overview(request: ActorRequest) -> HttpResponse:
    return render(request, "policy/agents.html", {"agents": Agent.objects.select_related("policy")})


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
@requires(Role.DEVELOPER, Role.OPERATOR)
def edit(request: ActorRequest, slug: str) -> HttpResponse:
    """A post replays the draft. It applies or proposes it only if that very draft was replayed."""
    agent, posted, status = _agent(slug), request.method == "POST", 200
    proposal = proposals.find_proposal(agent, Subject.POLICY, request.GET.get("proposal", ""))
    replayed = request.POST.get("apply", request.POST.get("propose"))
    if "proposal" in request.GET and not proposal and not request.htmx:
        messages.error(request, proposals.GONE)
        replayed = None
    if posted:
        draft, base = form.draft_of(request.POST, agent.live_policy), _base(request)
        note = request.POST.get("note", "")[:MAX_NOTE]
    elif proposal:
        draft, base, note = (proposal.posted[key] for key in ("draft", "base", "note"))
    else:
        draft, base, note = _first_draft(request, agent), agent.policy_number, ""
    context: dict[str, Any] = {"agent": agent, "draft": draft, "spans": SPANS}
    context |= {"note": note, "proposal": proposal}
    try:
        if base != agent.policy_number:
            draft, base = _joined(agent, draft, base), agent.policy_number
            status = 200 if replayed is None else 409
        policy = trying.resolved(draft, agent.live_policy)
    except checks.InvalidPolicy as invalid:
        context["faults"], status = invalid.problems, 422 if posted else 200
    else:
        fingerprint = keys.fingerprint(policy)
        if status == 409:
            messages.error(request, f"Nothing was applied. {_joined_text(agent)}")
        elif replayed == fingerprint:
            if _send(request, agent, policy, note, base, proposal):
                return redirect("policies:edit", slug)
            status = 409
        elif replayed is not None:
            messages.warning(request, "Not applied yet: the draft had changed. Check this replay.")
        span = next((n for n in SPANS if str(n) == request.POST.get("span")), SPANS[0])
        context |= {
            "fingerprint": fingerprint,
            "span": span,
            **_what_if(request, agent, policy, span),
        }
    if request.htmx:
        return render(request, "policy/what_if.html", context)
    context |= {"base": base, **form.sections(draft)}
    return render(request, "policy/edit.html", context, status=status)


def _joined(agent: Agent, draft: dict[str, Any], base: int) -> Any:
    """The draft with all that has gone live since its version. Raises InvalidPolicy."""
    version = agent.versions.filter(number=base).first()
    old = version.content if version else Policy()
    mine = trying.resolved(draft, old)
    return merged(*map(keys.written, (old, mine, agent.live_policy)))


def _joined_text(agent: Agent) -> str:
    author = agent.policy.author if agent.policy else "someone"
    return (
        f"The policy has moved to version {agent.policy_number}, by {author}. "
        "Your draft now has those changes too. Check it, and apply it again."
    )


def _first_draft(request: ActorRequest, agent: Agent) -> dict[str, Any]:
    """Other pages link here with a rule to start from."""
    policy, tool, action = agent.live_policy, request.GET.get("tool"), request.GET.get("action", "")
    if "standing" in request.GET:
        return _from_standing(request, agent)
    if not tool or action not in STRICTEST_FIRST:
        return keys.written(policy)
    try:
        start, shown = None, {}
        if "call" in request.GET:
            calls = Call.objects.visible_to(request.actor)
            call = get_object_or_404(calls, agent=agent, id=UUID(request.GET["call"]))
            start = call.for_rules(deepcopy(call.args))
            conceal([call])
            shown = call.args
        return trying.first_draft(policy, tool, action, start, shown)
    except ValueError:
        raise BadRequest("`tool` or `call` is not one that a rule can start from.") from None


def _from_standing(request: ActorRequest, agent: Agent) -> dict[str, Any]:
    try:
        wanted = UUID(request.GET["standing"])
    except ValueError:
        raise BadRequest("`standing` is not an id.") from None
    found = get_object_or_404(standing.visible_to(request.actor), agent=agent, pk=wanted)
    call = found.call.for_rules()
    standing.for_showing([found])
    return trying.first_draft(agent.live_policy, call.name, "allow", call, found.args, found.when)


def _what_if(request: ActorRequest, agent: Agent, policy: Policy, span: int) -> dict[str, Any]:
    lines = keys.differences(agent.live_policy, policy)
    try:
        require_right(agent, agent.live_policy, policy, request.actor)
        refusal = ""
    except Forbidden as error:
        refusal = str(error)
    return {
        "lines": lines,
        "refusal": refusal,
        "warnings": list(checks.warnings(policy, agent)),
        "replay": replay(agent, policy, span, request.actor) if lines else None,
    }


def _restored(agent: Agent, old: Policy) -> Policy:
    """What a rollback makes live. It unmasks nothing. Raises InvalidPolicy."""
    secret = list(dict.fromkeys((*old.secret, *agent.live_policy.secret)))
    if set(secret) == set(agent.live_policy.secret):
        secret = list(agent.live_policy.secret)
    return checks.policy_from(keys.written(old) | {"secret": secret}, old)


def _send(
    request: ActorRequest,
    agent: Agent,
    policy: Policy,
    note: str,
    base: int,
    proposal: ProposedChange | None = None,
) -> bool:
    """Makes the policy live, or proposes it, as the button said."""
    actor = request.actor
    if "propose" in request.POST:
        propose_policy(agent, policy, acting_user=actor, note=note, base=base)
        messages.success(request, proposals.PROPOSED)
        return True
    try:
        if proposal and actor.is_operator:
            made = accept_policy(proposal, policy, acting_user=actor, note=note, base=base)
        else:
            made = set_policy(agent, policy, acting_user=actor, note=note, base=base)
    except Conflict as error:
        messages.error(request, f"{error} Nothing was applied.")
        return False
    messages.success(request, f"Version {made.number} is live.")
    return True


@require_safe
@requires(Role.DEVELOPER, Role.OPERATOR)
def versions(request: ActorRequest, slug: str) -> HttpResponse:
    agent = _agent(slug)
    page = Paginator(agent.versions.defer("document"), 50).get_page(request.GET.get("page"))
    return render(request, "policy/versions.html", {"agent": agent, "page": page})


@require_safe
@requires(Role.DEVELOPER, Role.OPERATOR)
def version(request: ActorRequest, slug: str, number: int) -> HttpResponse:
    agent = _agent(slug)
    found = get_object_or_404(agent.versions, number=number)
    earlier = agent.versions.filter(number__lt=number).first()
    context = {
        "agent": agent,
        "version": found,
        "contents": list(keys.described(found.content)),
        "made": keys.differences(earlier.content, found.content) if earlier else [],
    }
    try:
        context |= _what_if(request, agent, _restored(agent, found.content), SPANS[0])
    except checks.InvalidPolicy as invalid:
        context["faults"] = invalid.problems
    return render(request, "policy/version.html", context)


@require_POST
@requires(Role.DEVELOPER, Role.OPERATOR)
def roll_back(request: ActorRequest, slug: str, number: int) -> HttpResponse:
    agent = _agent(slug)
    try:
        policy = _restored(agent, get_object_or_404(agent.versions, number=number).content)
    except checks.InvalidPolicy:
        messages.error(request, "Nothing was applied.")
        return redirect("policies:version", slug, number)
    if _send(request, agent, policy, f"Rolled back to version {number}.", _base(request)):
        return redirect("policies:versions", slug)
    return redirect("policies:version", slug, number)
