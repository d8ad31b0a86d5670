"""Every change to an agent, or to what is known of its tools."""

# ruff: noqa: F401
from nace_review.agents.actions.deploys import deploy, inspect, recheck
from nace_review.agents.actions.registry import (
    create_agent_token,
    ensure_outside_agent,
    register,
    remove_agent,
    update_agent,
)
from nace_review.agents.actions.syncing import sync_agents, sync_at_start
from nace_review.agents.actions.tools import confirm_tools, learn_tool
