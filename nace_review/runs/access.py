"""Who may see and decide what.

Operators see everything. A reviewer sees and decides the calls of agents that are open to them.
Whoever started a run sees that run and its calls.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.db.models import Q, QuerySet

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.runs.models import Call, Interrupt, Run, Thread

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


def visible_runs(actor: Actor) -> QuerySet[Run]:
    return Run.objects.filter(_visible(actor, "starter"))


def visible_threads(actor: Actor) -> QuerySet[Thread]:
    return Thread.objects.filter(_visible(actor, "owner"))


def visible_calls(actor: Actor) -> QuerySet[Call]:
    return Call.objects.filter(_visible(actor, "run__starter"))


def visible_interrupts(actor: Actor) -> QuerySet[Interrupt]:
    """Those about tool calls are left out: they appear as calls."""
    return Interrupt.objects.filter(_visible(actor, "run__starter"), carded=False)


def visible_sql(actor: Actor, starter: str) -> tuple[str, dict[str, Any]]:
    """The same rule as a condition on `agent_id`, given the SQL for who started the run."""
    if actor.is_operator:
        return "true", {}
    seen = "agent_id = ANY(%(reviewed)s::bigint[])"
    if actor.is_developer:
        seen = f"({seen} OR {starter} = %(viewer)s)"
    return seen, {"reviewed": reviewed_agents(actor), "viewer": actor.id}


def _visible(actor: Actor, starter: str) -> Any:
    if actor.is_operator:
        return Q()
    seen = Q(agent__in=reviewed_agents(actor))
    if actor.is_developer and actor.id is not None:
        seen |= Q(**{starter: actor.id})
    return seen
