"""What an agent's page says about it, besides its forms."""

from __future__ import annotations

import json
import shlex
from fnmatch import fnmatchcase
from typing import Any

from django.http import HttpRequest

from gate.core.policy import Policy
from gate.errors import GateError
from nace_review.accounts import links
from nace_review.accounts.access import actor_for
from nace_review.agents.actions.privileges import is_live
from nace_review.agents.admin.picture import draw
from nace_review.agents.admin.proposals import Proposal
from nace_review.agents.inputs import takes_messages
from nace_review.agents.models import Agent, AgentKind, Subject
from nace_review.policies.keys import in_words
from nace_review.runs.access import visible_runs
from nace_review.sandbox.process import weaknesses

RECENT_RUNS = 8
MAX_TOOLS = 300  # to keep the page usable
_SAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def facts_of(agent: Agent, request: HttpRequest) -> dict[str, Any]:
    actor, inspection = actor_for(request), getattr(agent, "inspection", None)
    runs = visible_runs(actor).filter(agent=agent).only("status", "started_by", "created_at")
    tools = list(agent.current_tools)
    return {
        "tools": [(tool, _limits(agent.live_policy, tool.name)) for tool in tools[:MAX_TOOLS]],
        "tools_left_out": len(tools[MAX_TOOLS:]),
        "intents": agent.intents.select_related("agent"),
        "inspection": inspection,
        "weaknesses": [] if agent.kind == AgentKind.OUTSIDE else weaknesses(),
        "picture": draw(inspection.outline) if inspection else None,
        "runs": runs.order_by("-id")[:RECENT_RUNS],
        "restricted": not actor.is_operator and is_live(agent),
        "proposals": [
            Proposal(each, actor) for each in agent.proposed.filter(subject=Subject.SETTINGS)
        ],
        "command": _command(agent, links.address(request)),
    }


def _limits(policy: Policy, tool: str) -> list[str]:
    """Its rules and budgets, as the policy's versions word them."""
    budgets = [each for each in policy.budgets if fnmatchcase(tool, each.tool)]
    return [in_words(each) for each in (*policy.rules_for(tool), *budgets)]


def try_judge() -> tuple[bool, str]:
    # Imported here: every command loads the admin, and these take most of a second.
    from langchain_core.decisions import Noul

    from nace_review.ledger.judge import configured_judge

    question = {"greeting": Noul(instructions="Is this a greeting?")}
    try:
        if (judge := configured_judge()) is None:
            return True, "Drex is off, so the gate is keyless. Set NACE_API_KEY to turn it on."
        judge.model.invoke({"state": "Hello.", "questions": question})
    except GateError as error:
        return False, f"The judge failed. {error}"
    return True, "The judge answers."


def _command(agent: Agent, address: str) -> str:
    if agent.kind == AgentKind.OUTSIDE:
        return f"NACE_REVIEW_URL={address} nace-review run --agent {agent.slug} -- python agent.py"
    body = json.dumps({"agent": agent.slug, "input": _sample_input(agent)})
    parts = [
        f"curl {shlex.quote(f'{address}/api/v1/runs')}",
        '-H "Authorization: Bearer $NACE_REVIEW_TOKEN"',
        "-H 'Content-Type: application/json'",
        f"-d {shlex.quote(body)}",
    ]
    return " \\\n  ".join(parts)


def _sample_input(agent: Agent) -> Any:
    schema = agent.input_schema or {}
    fields, required = schema.get("properties", {}), schema.get("required", [])
    if takes_messages(agent) and required in ([], ["messages"]):
        return "Hello"
    return {name: _sample(fields.get(name)) for name in required or list(fields)[:1]}


def _sample(field: Any) -> Any:
    field = field if isinstance(field, dict) else {}
    if isinstance(field.get("enum"), list) and field["enum"]:
        return field["enum"][0]
    return {} if "$ref" in field else _SAMPLES.get(str(field.get("type")), "text")
