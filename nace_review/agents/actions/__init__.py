"""Every change to an agent, its policy or what is known of its tools."""

from nace_review.agents.actions.policies import set_policy
from nace_review.agents.actions.registry import (
    create_agent_token,
    ensure_outside_agent,
    register,
    remove_agent,
    update_agent,
)
from nace_review.agents.actions.surveys import (
    doubt_load_error,
    register_example,
    survey,
    sync_agents,
    sync_at_start,
)
from nace_review.agents.actions.tools import confirm_tools, learn_tool

__all__ = [
    "confirm_tools",
    "create_agent_token",
    "doubt_load_error",
    "ensure_outside_agent",
    "learn_tool",
    "register",
    "register_example",
    "remove_agent",
    "set_policy",
    "survey",
    "sync_agents",
    "sync_at_start",
    "update_agent",
]
