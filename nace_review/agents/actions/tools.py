"""What is known of an agent's tools."""

from __future__ import annotations

from collections.abc import Iterable

from gate.call import Call
from nace_review.agents.models import Agent, Tool

_SEEN_IN_A_CALL = ["description", "schema", "read_only_hint"]


def learn_tools(agent_id: int, calls: Iterable[Call]) -> None:
    """Notes the tools of these calls as they now are."""
    tools = (
        Tool(
            agent_id=agent_id,
            name=call.name,
            description=call.description,
            schema=call.schema,
            read_only_hint=call.read_only,
        )
        for call in calls
    )
    _upsert(tools, _SEEN_IN_A_CALL)


def record_tools(agent: Agent, tools: list[Tool]) -> None:
    """The tools of a survey. Those that are gone stay, for the secrets in their past calls."""
    _upsert(tools, [*_SEEN_IN_A_CALL, "in_graph", "from_server", "suggests_read_only"])
    agent.tools.exclude(name__in=[tool.name for tool in tools]).update(in_graph=False)


def _upsert(tools: Iterable[Tool], fields: list[str]) -> None:
    by_name = {tool.name: tool for tool in tools}
    Tool.objects.bulk_create(
        [by_name[name] for name in sorted(by_name)],  # in one order, so that two can't deadlock
        update_conflicts=True,
        unique_fields=["agent", "name"],
        update_fields=fields,
    )
