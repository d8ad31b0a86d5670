"""Who may change an agent.

An operator may change anything. So may a developer until the agent's first call, and from then on
only in ways that can't let more through.
"""

from __future__ import annotations

from collections.abc import Sequence

from django.db.models import Q

from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.blueprint import Blueprint
from nace_review.agents.models import Agent, AgentKind
from nace_review.errors import Forbidden


class NeedsOperator(Forbidden):
    """A developer may propose this change, but not make it."""


def require_role(actor: Actor) -> None:
    actor.require("Changing an agent", Role.DEVELOPER, Role.OPERATOR)


def require_operator_for(loosenings: Sequence[str], agent: Agent, actor: Actor) -> None:
    if loosenings and not actor.is_operator and (ran := predecessor(agent)):
        who = agent.name if ran.slug == agent.slug else f"{ran.slug}, which has the same tools,"
        changes = ", ".join(loosenings[:5])
        raise NeedsOperator(
            f"{who} has called a tool, so the operator role is needed for {changes}."
        )


def is_live(agent: Agent) -> bool:
    return predecessor(agent) is not None


def predecessor(agent: Agent) -> Agent | None:
    """The newest agent that made a call under this slug, or with this graph or these servers.

    A deleted one counts too. Otherwise, registering it again would be a way round its policy.
    """
    graph = Q(kind=agent.kind, graph=agent.graph)
    if agent.project:
        graph &= Q(project__in=["", agent.project])
    same = Q(slug=agent.slug) | (graph if agent.graph else Q())
    candidates = Agent.with_removed.filter(same | Q(pk__in=_sharing_a_server(agent)))
    called = (a for a in candidates.order_by("-id") if a.runs.filter(calls__isnull=False).exists())
    return next(called, None)


def _sharing_a_server(agent: Agent) -> list[int]:
    if not agent.blueprint:
        return []
    mine = Blueprint.model_validate(agent.blueprint)
    made = Agent.with_removed.filter(kind=AgentKind.MADE).values_list("pk", "blueprint")
    return [pk for pk, each in made if mine.shares_a_server_with(Blueprint.model_validate(each))]
