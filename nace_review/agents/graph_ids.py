"""What the Agent Server protocol calls an agent."""

from __future__ import annotations

from functools import lru_cache
from uuid import UUID, uuid5

from nace_review.agents.actions.registry import SLUG
from nace_review.agents.models import Agent

# From which LangGraph's own server makes the id of a graph's default assistant.
_GRAPHS = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


def graph_id(agent: Agent) -> str:
    """Its slug or, where its key in langgraph.json could not be one, that key."""
    return agent.graph if agent.graph and not SLUG.fullmatch(agent.graph) else agent.slug


@lru_cache(maxsize=1024)
def default_id(graph: str) -> str:
    return str(uuid5(_GRAPHS, graph))
