"""Giving new runs an agent's present code, and recording what is in it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import F

from gate.errors import LoadError
from gate.masking.masker import schema_secrets
from gate.process.report import Report
from nace_review.agents.actions.secrets import retire_secrets
from nace_review.agents.actions.tools import record_tools
from nace_review.agents.folders import project_of
from nace_review.agents.inspector import reports_on
from nace_review.agents.models import INPUT, Agent, AgentKind, Inspection, Tool
from nace_review.db import in_background

RECHECK_SECONDS = 120
_next_recheck: dict[int, float] = {}


def deploy(agents: Sequence[Agent]) -> None:
    """New runs get a new process, even if the version is the same: any file may have changed."""
    for agent in agents:
        Agent.objects.filter(pk=agent.pk).update(deployment=F("deployment") + 1)
    inspect(agents, deployed=True)


def inspect(
    agents: Sequence[Agent], *, connect: bool = False, deployed: bool = False
) -> dict[Agent, Report]:
    """Loads each agent afresh, and records its version, tools and input schema, or its error.

    With `connect`, its models and servers are tried too.
    """
    hosted = [each for each in agents if each.kind != AgentKind.OUTSIDE]
    numbers = Agent.with_removed.filter(pk__in=[each.pk for each in hosted])
    deployments = dict(numbers.values_list("pk", "deployment"))
    reports = {}
    for agent, report in reports_on(hosted, connect):
        _record(agent, report, deployments[agent.pk], deployed)
        reports[agent] = report
    return reports


def recheck(agent: Agent, version: str) -> None:
    """A run has loaded this version. If the agent's page says otherwise, it is inspected again."""
    differs = agent.load_error or version != agent.version
    if differs and time.monotonic() >= _next_recheck.get(agent.pk, 0):
        _next_recheck[agent.pk] = time.monotonic() + RECHECK_SECONDS
        in_background(_inspect_unless_at, agent.pk, version)


def _inspect_unless_at(agent_id: int, version: str) -> None:
    inspect(list(Agent.objects.filter(pk=agent_id).exclude(load_error="", version=version)))


@transaction.atomic
def _record(agent: Agent, report: Report, deployment: int, deployed: bool) -> None:
    """A failed load keeps what was known, since runs under way may still have the old code."""
    now = Agent.with_removed.select_for_update(no_key=True).get(pk=agent.pk)
    is_same = all(getattr(now, name) == getattr(agent, name) for name in ("graph", "blueprint"))
    # What was found before a later deploy must not overwrite what that one has found.
    if is_same and not Inspection.objects.filter(agent=now, deployment__gt=deployment).exists():
        _apply(now, report, deployment, deployed)
    agent.refresh_from_db()


def _apply(agent: Agent, report: Report, deployment: int, deployed: bool) -> None:
    agent.load_error = report.error
    found: dict[str, Any] = {"deployment": deployment}
    if not report.error:
        if not deployed and agent.version not in ("", report.version):
            agent.deployment += 1  # the page never shows other code than new runs get
        schemas = agent.input_schema, report.input_schema
        retire_secrets(agent.id, *(schema_secrets(INPUT, each or {}) for each in schemas))
        agent.input_schema, agent.context_schema = report.input_schema, report.context_schema
        agent.needs_context, agent.version = report.needs_context, report.version
        found |= {"outline": report.outline, "warnings": [*report.warnings, *_ignored(agent)]}
        found["offered"] = report.offered
        record_tools(agent, [Tool(agent=agent, in_graph=True, **each) for each in report.tools])
    elif notes := _ignored(agent):  # such as a missing env file, which may be the cause
        found["warnings"] = notes
    agent.save()
    Inspection.objects.update_or_create(agent=agent, defaults=found)


def _ignored(agent: Agent) -> list[str]:
    with suppress(LoadError):
        if agent.kind == AgentKind.GRAPH:
            return project_of(agent).ignored()
    return []
