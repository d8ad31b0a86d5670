"""The projects as the protocol needs them: which have `auth`, and which a store to configure."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from gate.errors import LoadError
from nace_review import db
from nace_review.agents import handlers
from nace_review.agents.folders import project_folders
from nace_review.agents.graph_ids import default_id, graph_id
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import Project, read_project
from nace_review.errors import Invalid
from nace_review.front_desk.models import Intent

HEADER = "x-project"
FRESH_SECONDS = 1


@dataclass(frozen=True)
class Projects:
    readable: dict[str, Project]
    guarded: frozenset[str]  # those with `auth`, and those that can't be read and so may have it
    deployments: dict[str, int]  # changes when any of a project's agents is deployed
    default_ids: dict[str, str]  # of the default assistants, by each of their names
    desks: dict[int, list[Agent]]  # each front desk's agents, by its id

    def of(self, agent: Agent) -> str | None:
        """A front desk is a project's if all of its agents are."""
        agents = self.desks.get(agent.id, [agent])
        own = {each.project if each.kind == AgentKind.GRAPH else None for each in agents}
        return own.pop() if len(own) == 1 else None

    def is_open(self, agent: Agent) -> bool:
        """Whether it is sure that no `auth` applies to the agent. Its project may have moved."""
        if not self.guarded or (project := self.of(agent)) is None:
            return True
        return project in self.readable and project not in self.guarded

    async def ask(self, name: str, job: str, /, **args: Any) -> Any:
        return await handlers.ask(self.readable[name], self.deployments.get(name, 0), job, **args)


_known: tuple[Any, float, Projects] | None = None


def read() -> Projects:
    folders, readable = project_folders(), {}
    for name, folder in folders.items():
        with suppress(LoadError):
            readable[name] = read_project(folder)
    guarded = frozenset(name for name in folders if name not in readable or readable[name].auth)
    agents = Agent.with_removed.only("slug", "kind", "project", "graph", "deployment", "removed")
    by_id, deployments, ids = agents.in_bulk(), Counter[str](), {}
    desks: defaultdict[int, list[Agent]] = defaultdict(list)
    for agent in (each for each in by_id.values() if not each.removed):
        deployments[agent.project] += agent.deployment
        ids[agent.slug] = ids[graph_id(agent)] = default_id(graph_id(agent))
    for desk, key in Intent.objects.order_by().values_list("desk", "agent").distinct():
        desks[desk] += [by_id[key]] if key in by_id else []  # unless it was made just now
    return Projects(readable, guarded, deployments, ids, dict(desks))


async def current() -> Projects:
    global _known
    now, folders = time.monotonic(), settings.AGENTS_DIRS
    if _known is None or _known[0] != folders or now - _known[1] > FRESH_SECONDS:
        _known = (folders, now, await db.offload(read))
    return _known[2]


def chosen(request: HttpRequest, names: list[str]) -> str | None:
    """The only one, or else the one that the request names."""
    if len(names) < 2:
        return next(iter(names), None)
    if (name := request.headers.get(HEADER)) not in names:
        raise Invalid({HEADER: f"Send this header, with one of: {', '.join(names)}."})
    return name
