"""What is known of an agent's tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from django.db import transaction

from gate.core.call import Call
from gate.masking.masker import schema_secrets
from nace_review.accounts.actor import Actor
from nace_review.agents.actions import privileges
from nace_review.agents.actions.secrets import retire_secrets
from nace_review.agents.models import Agent, Tool
from nace_review.audit import actions as audit
from nace_review.errors import Conflict

_SEEN_IN_A_CALL = ["description", "schema", "read_only_hint", "from_server", "suggests_read_only"]


@transaction.atomic
def learn_tool(agent: Agent, call: Call) -> Tool:
    """Notes the tool of this call as it now is."""
    tool = Tool(agent=agent, name=call.name, description=call.description, schema=call.schema)
    tool.from_server = call.from_server
    tool.suggests_read_only = call.read_only and call.from_server
    tool.read_only_hint = call.read_only and not call.from_server
    _upsert(agent.id, [tool], _SEEN_IN_A_CALL)
    # Where loading shows no server's tools, as for an outside agent, each is taken as first seen.
    if call.from_server and not agent.tools.filter(from_server=True, in_graph=True).exists():
        stored = Agent.with_removed.select_for_update(no_key=True).get(pk=agent.pk)
        agent.confirmed = stored.confirmed = {tool.name: tool.fingerprint} | stored.confirmed
        stored.save(update_fields=["confirmed"])
    return tool


def record_tools(agent: Agent, tools: list[Tool]) -> None:
    """The tools of an inspection. Those that are gone stay, for the secrets in their past calls."""
    _upsert(agent.id, tools, [*_SEEN_IN_A_CALL, "in_graph"])
    absent = agent.tools.exclude(name__in=[tool.name for tool in tools])
    # Only code can make a tool during a run, where no inspection sees it.
    gone = absent if agent.blueprint else absent.filter(in_graph=True)
    gone.update(in_graph=False, gone=True)
    if not privileges.is_live(agent):  # a server's tools are taken as first seen, until it is live
        first = {tool.name: tool.fingerprint for tool in tools if tool.from_server}
        agent.confirmed = first | agent.confirmed
        agent.save(update_fields=["confirmed"])


@transaction.atomic
def confirm_tools(agent: Agent, shown: Mapping[str, str], *, acting_user: Actor) -> None:
    """Accepts MCP tools as they are. `shown` has the fingerprint that the person saw of each."""
    privileges.require_role(acting_user)
    agent = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    privileges.require_operator_for([f"confirming {name}" for name in shown], agent, acting_user)
    for tool in agent.tools.filter(name__in=shown):
        if tool.fingerprint != shown[tool.name]:
            raise Conflict(f"{tool.name} has changed again. Read it once more.")
        agent.confirmed[tool.name] = tool.fingerprint
        seen = {"tool": tool.name, "description": tool.description, "schema": tool.schema}
        audit.record("tool.confirmed", actor=acting_user.name, subject=agent.slug, **seen)
    agent.save()


def _upsert(agent_id: int, tools: Iterable[Tool], fields: list[str]) -> None:
    by_name = {tool.name: tool for tool in tools}
    known = Tool.objects.filter(agent=agent_id, name__in=by_name).values_list("name", "schema")
    for name, schema in known:
        if before := schema_secrets(name, schema):
            retire_secrets(agent_id, before, schema_secrets(name, by_name[name].schema))
    Tool.objects.bulk_create(
        [by_name[name] for name in sorted(by_name)],  # in one order, so that two can't deadlock
        update_conflicts=True,
        unique_fields=["agent", "name"],
        update_fields=[*fields, "gone"],
    )
