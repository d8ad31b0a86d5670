"""Loading agents to see what is in them, and registering a whole project."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import connection, transaction
from django.utils.text import slugify

from gate.core.text import storable
from gate.core.values import digest
from gate.errors import LoadError
from gate.masking.masker import schema_secrets
from gate.process.report import Report
from nace_review.accounts.actor import Actor
from nace_review.agents.actions.registry import SLUG, register
from nace_review.agents.actions.secrets import retire_secrets
from nace_review.agents.actions.tools import record_tools
from nace_review.agents.models import INPUT, Agent, AgentKind, Inspection, Tool
from nace_review.agents.probe import probe
from nace_review.agents.project import Project, agents_project

FIRST_START_SECONDS = 10
RETRY_SECONDS = (30, 120, 600)  # after a start, what an agent needs may still be coming up
RECHECK_SECONDS = 120
_next_recheck: dict[int, float] = {}
log = logging.getLogger(__name__)


def inspect(agents: Sequence[Agent], *, connect: bool = False) -> dict[Agent, Report]:
    """Loads each agent afresh, and records its tools and input schema, or its error.

    With `connect`, its models and servers are tried too.
    """
    reports = {}
    for agent, report in probe(
        [each for each in agents if each.kind != AgentKind.OUTSIDE], connect
    ):
        _record(agent, report)
        reports[agent] = report
    return reports


def sync_agents(*, acting_user: Actor) -> list[Agent]:
    """Registers each graph of the agents folder under its key, and inspects them."""
    agents = _register_project(agents_project(), acting_user, revive=True)
    inspect(agents)
    return agents


def sync_at_start(*, acting_user: Actor) -> None:
    """The same for a server, which waits only for new agents, and only so long."""
    known = set(Agent.objects.values_list("pk", flat=True))
    try:
        agents = _register_project(agents_project(), acting_user, revive=False)
    except LoadError as error:
        log.warning("No agents were registered. %s", error)
        return
    thread = _in_background(_inspect_and_log, agents)
    for seconds in RETRY_SECONDS:
        _in_background(_inspect_failed, after=seconds)
    if any(agent.pk not in known for agent in agents):
        thread.join(FIRST_START_SECONDS)


def recheck_load_error(agent: Agent) -> None:
    """A run has loaded it. That may have been older code, so a new inspection has the last word."""
    if time.monotonic() >= _next_recheck.get(agent.pk, 0):
        _next_recheck[agent.pk] = time.monotonic() + RECHECK_SECONDS
        _in_background(_inspect_failed, agent.pk)


def register_example(*, acting_user: Actor) -> Agent:
    fields = {"kind": AgentKind.EXAMPLE, "graph": "support", "name": "Support agent"}
    agent = register("support", acting_user=acting_user, **fields)
    if agent.kind == AgentKind.EXAMPLE and not Inspection.objects.filter(agent=agent).exists():
        _record(agent, _describe_here(agent))
    return agent


def _describe_here(agent: Agent) -> Report:
    """Our own code needs no process of its own. LangChain is imported late, being slow."""
    from gate.process.loading.describing import describe
    from nace_review.agents.loading import source_of

    with ThreadPoolExecutor(1) as pool:  # the caller's thread may have a loop already
        return pool.submit(asyncio.run, describe(source_of(agent))).result()


def _in_background(work: Callable[..., None], *args: Any, after: float = 0) -> threading.Thread:
    def guarded() -> None:
        try:
            work(*args)
        except Exception:
            log.exception("The agents could not be inspected")
        finally:
            connection.close()

    thread = threading.Timer(after, guarded)
    thread.name, thread.daemon = "inspection", True
    thread.start()
    return thread


def _inspect_and_log(agents: list[Agent]) -> None:
    inspect(agents)
    for agent in (agent for agent in agents if agent.load_error):
        log.warning("%s does not load. `nace-review agents sync` says why.", agent.slug)


def _inspect_failed(only: int | None = None) -> None:
    failed = Agent.objects.exclude(load_error="")
    inspect(list(failed.filter(pk=only) if only else failed.filter(enabled=True)))


def _register_project(project: Project, actor: Actor, *, revive: bool) -> list[Agent]:
    """Also gives the agents whose graph has left the file, so that they are marked."""
    ever = list(Agent.with_removed.filter(kind=AgentKind.GRAPH))
    registered = {agent.graph for agent in ever if not (revive and agent.removed)}
    # Keys that are slugs already go first, so that no other key takes theirs.
    for key, entry in sorted(project.graphs.items(), key=lambda pair: not SLUG.fullmatch(pair[0])):
        if key not in registered:
            fields = {"graph": key, "name": key, "description": storable(entry.description)}
            register(_free_slug(key), acting_user=actor, **fields)
    return list(Agent.objects.filter(kind=AgentKind.GRAPH))


def _free_slug(key: str) -> str:
    slug = key if SLUG.fullmatch(key) else slugify(key.replace(".", "-"))[:100]
    taken = Agent.objects.filter(slug=slug).exclude(kind=AgentKind.GRAPH, graph=key).exists()
    return f"{slug[:90] or 'agent'}-{digest(key)[:6]}" if taken or not slug else slug


@transaction.atomic
def _record(agent: Agent, report: Report) -> None:
    """A failed load keeps what was known, since a process may still be running the old code."""
    now = Agent.with_removed.select_for_update(no_key=True).get(pk=agent.pk)
    if (now.graph, now.blueprint) != (agent.graph, agent.blueprint):
        return  # whoever changed it meanwhile inspects it
    now.load_error = report.error
    found = {}
    if not report.error:
        schemas = now.input_schema, report.input_schema
        retire_secrets(now.id, *(schema_secrets(INPUT, each or {}) for each in schemas))
        now.input_schema, now.context_schema = report.input_schema, report.context_schema
        now.needs_context = report.needs_context
        found = {"outline": report.outline, "warnings": report.warnings}
        record_tools(now, [Tool(agent=now, in_graph=True, **fields) for fields in report.tools])
    now.save()
    Inspection.objects.update_or_create(agent=now, defaults=found)
    agent.refresh_from_db()
