"""Registering and deploying the graphs of the deployment's projects."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from django.db import connection, transaction
from django.db.models import F
from django.utils.text import slugify

from gate.core.text import storable
from gate.core.values import digest
from gate.errors import LoadError
from nace_review.accounts.actor import Actor
from nace_review.agents.actions.deploys import deploy, inspect
from nace_review.agents.actions.registry import SLUG, register
from nace_review.agents.folders import NO_FOLDER, may_have_moved, project_folders, project_name
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.naming import default_name
from nace_review.agents.project import Project, read_project
from nace_review.db import in_background

FIRST_START_SECONDS = 10
RETRY_SECONDS = (30, 120, 600)  # after a start, what an agent needs may still be coming up
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Synced:
    agents: list[Agent]  # also those whose graph has gone, so that they are marked
    unreadable: list[str]  # why, for each project that could not be read


def sync_agents(
    *, acting_user: Actor, revive: bool = True, only: Collection[str] | None = None
) -> Synced:
    """Registers each new graph, and deploys all agents, or `only` those of these projects."""
    synced = register_projects(acting_user, revive=revive)
    agents = [each for each in synced.agents if only is None or each.project in only]
    deploy(agents)
    return Synced(agents, synced.unreadable)


def sync_at_start(*, acting_user: Actor) -> None:
    """The same for a server, which waits only for new agents, and only so long."""
    known = set(Agent.objects.values_list("pk", flat=True))
    synced = register_projects(acting_user, revive=False)
    for fault in synced.unreadable:
        log.warning("A project's agents were not registered. %s", fault)
    agents = [each for each in synced.agents if each.kind == AgentKind.GRAPH]
    thread = in_background(_deploy_and_log, agents)
    for seconds in RETRY_SECONDS:
        in_background(_inspect_failed, after=seconds)
    if any(agent.pk not in known for agent in agents):
        thread.join(FIRST_START_SECONDS)


def _deploy_and_log(agents: list[Agent]) -> None:
    deploy(agents)
    for agent in (agent for agent in agents if agent.load_error):
        log.warning("%s does not load. `nace-review agents sync` says why.", agent.slug)


def _inspect_failed() -> None:
    inspect(list(Agent.objects.filter(enabled=True).exclude(load_error="")))


@transaction.atomic
def register_projects(actor: Actor, *, revive: bool) -> Synced:
    folders = project_folders()
    if not folders and not Agent.objects.filter(kind=AgentKind.MADE).exists():
        raise LoadError(NO_FOLDER)
    with connection.cursor() as cursor:  # two servers may start together
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('register projects'))")
    from_0_1 = list(Agent.objects.filter(project="", name=F("graph")).values_list("pk", flat=True))
    _follow_moves(folders)
    graphs, unreadable = [], []
    for name, folder in folders.items():
        try:
            project = read_project(folder)
            graphs += [(name, key, project) for key in project.graphs]
        except LoadError as error:
            unreadable.append(str(error))
    ever = Agent.with_removed.filter(kind=AgentKind.GRAPH)
    registered = set(
        (ever.filter(removed=False) if revive else ever).values_list("project", "graph")
    )
    # Keys that are slugs already go first, so that no other key takes theirs.
    for name, key, project in sorted(graphs, key=lambda each: not SLUG.fullmatch(each[1])):
        if not {(name, key), ("", key)} & registered:
            _register(name, key, project, actor)
        elif from_0_1:  # which named each agent by its key
            unnamed = ever.filter(pk__in=from_0_1, project=name, graph=key)
            unnamed.update(name=default_name(project, key))
    agents = Agent.objects.filter(kind__in=[AgentKind.GRAPH, AgentKind.MADE])
    return Synced(list(agents.order_by("project", "slug")), unreadable)


def _follow_moves(folders: dict[str, Path]) -> None:
    """An agent whose project is in doubt gets a blank one, and waits for a person to choose."""
    names = {}
    for agent in Agent.with_removed.filter(kind=AgentKind.GRAPH).exclude(project__in=folders):
        if folders and may_have_moved(agent):
            try:
                names[agent.pk] = project_name(agent, folders)
            except LoadError:
                names[agent.pk] = ""
    for pk, name in names.items():
        Agent.with_removed.filter(pk=pk).update(project=name)
    if len(folders) == 1:  # so that they keep its env file when another project joins it
        Agent.with_removed.filter(kind=AgentKind.MADE).update(project=next(iter(folders)))


def _register(project: str, key: str, source: Project, actor: Actor) -> None:
    description, name = storable(source.graph(key).description), default_name(source, key)
    fields = {"project": project, "graph": key, "description": description}
    slug = key if SLUG.fullmatch(key) else _slug(key)
    graphs = Agent.with_removed.filter(kind=AgentKind.GRAPH)
    # A deleted agent's slug counts: with it would come that agent's policy.
    if graphs.filter(slug=slug).exclude(project__in=["", project]).exists():
        slug, key = _slug(f"{project}-{slug}"), f"{key} ({project})"
    if name == fields["graph"] or Agent.objects.filter(name=name).exists():
        name = key[:200]
    if not slug or Agent.objects.filter(slug=slug).exists():
        slug = f"{slug[:90] or 'agent'}-{digest(key)[:6]}"
    register(slug, name=name, acting_user=actor, **fields)


def _slug(text: str) -> str:
    return slugify(text.replace(".", "-").replace("/", "-"))[:100]
