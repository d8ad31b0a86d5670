"""Who may see and decide what.

Operators see everything. A reviewer sees and decides the calls of agents that are open to them.
A developer sees the runs that they started, and their calls.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent
from nace_review.runs.models import Interrupt, Run

# For a statement that has the agent as `a`.
GROUPS_SQL = "ARRAY(SELECT group_id FROM agents_agent_reviewer_groups WHERE agent_id = a.id)"


def reviews(actor: Actor, group_ids: Collection[int]) -> bool:
    """Whether the actor reviews an agent that has these reviewer groups."""
    return actor.is_reviewer and (not group_ids or not actor.group_ids.isdisjoint(group_ids))


def reviewed_agents(actor: Actor) -> list[int]:
    """The ids of the agents whose calls the actor may decide."""
    if not actor.is_reviewer:
        return []
    rows = db.query(f"SELECT a.id, {GROUPS_SQL} AS groups FROM agents_agent a")
    return [row["id"] for row in rows if reviews(actor, row["groups"])]


def needs_another(actor: Actor, starter_id: int | None, forbid_self_approval: bool) -> bool:
    """Whether someone else must approve what this starter's run asks for."""
    return forbid_self_approval and actor.id is not None and starter_id == actor.id


def owns(actor: Actor, run: Run) -> bool:
    """Whether the actor may cancel or retry it."""
    return actor.is_operator or (actor.is_developer and run.starter_id == actor.id)


@dataclass(frozen=True)
class Scope:
    """The runs that someone may see: as a test, as a filter and as SQL."""

    agents: frozenset[int] | None  # None is all of them
    starter_id: int | None = None  # and the runs of this developer

    @classmethod
    def of(cls, actor: Actor, reviewed: Collection[int] | None = None) -> Scope:
        """Pass `reviewed_agents(actor)` if it is at hand."""
        if actor.is_operator:
            return cls(None)
        agents = reviewed_agents(actor) if reviewed is None else reviewed
        return cls(frozenset(agents), actor.id if actor.is_developer else None)

    def queues(self, agent_id: int) -> bool:
        return self.agents is None or agent_id in self.agents

    def started(self, starter_id: int | None) -> bool:
        return starter_id is not None and starter_id == self.starter_id

    def q(self, starter: str) -> Q:
        """For a model with an `agent`, given the lookup for who started the run."""
        if self.agents is None:
            return Q()
        seen = Q(agent__in=sorted(self.agents))
        return seen if self.starter_id is None else seen | Q(**{starter: self.starter_id})

    def sql(self, starter: str) -> tuple[str, dict[str, Any]]:
        """A condition on `agent_id`, given the SQL for who started the run."""
        if self.agents is None:
            return "true", {}
        seen = "agent_id = ANY(%(reviewed)s::bigint[])"
        if self.starter_id is not None:
            seen = f"({seen} OR {starter} = %(viewer)s)"
        return seen, {"reviewed": sorted(self.agents), "viewer": self.starter_id}


def visible_agents(actor: Actor) -> QuerySet[Agent]:
    """A developer may start any agent, and so sees them all."""
    if actor.is_developer or actor.is_operator:
        return Agent.objects.all()
    return Agent.objects.filter(id__in=reviewed_agents(actor))


def visible_runs(actor: Actor) -> QuerySet[Run]:
    return Run.objects.filter(Scope.of(actor).q("starter"))


def visible_interrupts(actor: Actor) -> QuerySet[Interrupt]:
    """Those about tool calls are left out: they appear as calls."""
    return Interrupt.objects.filter(Scope.of(actor).q("run__starter"), carded=False)


def visible_sql(actor: Actor, starter: str) -> tuple[str, dict[str, Any]]:
    return Scope.of(actor).sql(starter)
