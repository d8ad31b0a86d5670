"""Who may see and decide what.

Operators see everything. A reviewer sees and decides the calls of agents that are open to them.
A developer sees the runs that they started, and their calls.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Q, QuerySet

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent
from nace_review.runs.models import Interrupt, Run

# For a statement that has the agent as `a`.
GROUPS_SQL = "ARRAY(SELECT group_id FROM agents_agent_reviewer_groups WHERE agent_id = a.id)"
_REVIEWER_GROUPS = f"SELECT a.id, {GROUPS_SQL} AS groups FROM agents_agent a"


def reviews(actor: Actor, group_ids: Collection[int]) -> bool:
    """Whether the actor reviews an agent that has these reviewer groups."""
    return actor.is_reviewer and (not group_ids or not actor.group_ids.isdisjoint(group_ids))


def reviewer_groups() -> dict[int, list[int]]:
    """The ids of every agent's reviewer groups."""
    return {row["id"]: row["groups"] for row in db.query(_REVIEWER_GROUPS)}


def reviewed_agents(actor: Actor, groups: Mapping[int, list[int]] | None = None) -> list[int]:
    """The ids of the agents whose calls the actor may decide."""
    if not actor.is_reviewer:
        return []
    return [agent for agent, ids in (groups or reviewer_groups()).items() if reviews(actor, ids)]


def needs_another(actor: Actor, starter_id: int | None, forbid_self_approval: bool) -> bool:
    """Whether someone else must approve what this starter's run asks for."""
    return forbid_self_approval and actor.id is not None and starter_id == actor.id


def owns(actor: Actor, run: Run) -> bool:
    """Whether the actor may cancel or retry it."""
    return actor.is_operator or (actor.is_developer and run.starter_id == actor.id)


@dataclass(frozen=True)
class RunScope:
    """The runs that someone may see. `conditions` is the rule; the other methods only apply it."""

    agents: frozenset[int] | None  # None is all of them
    starters: tuple[int, ...] = ()

    @classmethod
    def of(cls, actor: Actor, reviewed: Collection[int] | None = None) -> RunScope:
        """Pass `reviewed_agents(actor)` if it is at hand."""
        if actor.is_operator:
            return cls(None)
        own = (actor.id,) if actor.is_developer and actor.id else ()
        return cls(frozenset(reviewed_agents(actor) if reviewed is None else reviewed), own)

    def conditions(self, agent: Any, starter: Any) -> list[tuple[Any, Collection[int]]]:
        """Pairs of a fact about a run and the ids that make it visible. No pairs: all are."""
        if self.agents is None:
            return []
        return [(agent, self.agents), *([(starter, self.starters)] if self.starters else [])]

    def sees(self, agent_id: int, starter_id: int | None = None) -> bool:
        """Without a starter: whether all of the agent's runs are visible, and so its queue."""
        conditions = self.conditions(agent_id, starter_id)
        return not conditions or any(value in ids for value, ids in conditions)

    def q(self, starter: str) -> Q:
        """For a model with an `agent`, given the lookup for who started the run."""
        conditions = self.conditions("agent", starter)
        return reduce(or_, (Q((f"{lookup}__in", sorted(ids))) for lookup, ids in conditions), Q())


def visible_agents(actor: Actor) -> QuerySet[Agent]:
    """A developer may start any agent, and so sees them all."""
    if actor.is_developer or actor.is_operator:
        return Agent.objects.all()
    return Agent.objects.filter(id__in=reviewed_agents(actor))


def visible_runs(actor: Actor) -> QuerySet[Run]:
    return Run.objects.filter(RunScope.of(actor).q("starter"))


def visible_interrupts(actor: Actor) -> QuerySet[Interrupt]:
    """Those about tool calls are left out: they appear as calls."""
    return Interrupt.objects.filter(RunScope.of(actor).q("run__starter"), carded=False)


def visible_sql(actor: Actor, starter: str) -> tuple[str, dict[str, Any]]:
    """A condition on `agent_id` and its parameters, given the SQL for who started the run."""
    conditions = list(enumerate(RunScope.of(actor).conditions("agent_id", starter)))
    seen = " OR ".join(f"{column} = ANY(%(seen{n})s::bigint[])" for n, (column, _) in conditions)
    return f"({seen or 'true'})", {f"seen{n}": sorted(ids) for n, (_, ids) in conditions}
