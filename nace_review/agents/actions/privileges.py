"""Who may change an agent.

An operator may change anything. So may a developer until the agent has run, and from then on only
in ways that can't let more through.
"""

from __future__ import annotations

from collections.abc import Sequence

from django.db.models import Q

from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent
from nace_review.errors import Forbidden


def require_role(actor: Actor) -> None:
    if not actor.has(Role.DEVELOPER, Role.OPERATOR):
        raise Forbidden("Changing an agent needs the developer or operator role.")


def require_operator_for(loosenings: Sequence[str], agent: Agent, actor: Actor) -> None:
    if loosenings and not actor.is_operator and is_live(agent):
        raise Forbidden(
            f"{agent.slug} has run, so the operator role is needed for {', '.join(loosenings[:5])}."
        )


def is_live(agent: Agent) -> bool:
    return predecessor(agent) is not None


def predecessor(agent: Agent) -> Agent | None:
    """The newest agent that has run under this slug or with this graph, even a deleted one.

    Otherwise, registering a graph again would be a way round its policy.
    """
    same = Q(slug=agent.slug) | (Q(kind=agent.kind, graph=agent.graph) if agent.graph else Q())
    candidates = Agent.with_removed.filter(same).order_by("-id")
    return next((each for each in candidates if each.runs.exists()), None)
