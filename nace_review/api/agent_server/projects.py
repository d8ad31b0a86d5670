"""The projects as the protocol needs them: which have `auth`, and which a store to configure."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest

from gate.errors import LoadError
from nace_review import db
from nace_review.agents import handlers
from nace_review.agents.folders import project_folders
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import Project, read_project
from nace_review.errors import Invalid

HEADER = "x-project"
FRESH_SECONDS = 1


@dataclass(frozen=True)
class Projects:
    readable: dict[str, Project]
    guarded: frozenset[str]  # those with `auth`, and those that can't be read and so may have it
    deployments: dict[str, int]  # changes when any of a project's agents is deployed

    def is_open(self, agent: Agent) -> bool:
        """Whether it is sure that no `auth` applies to the agent. Its project may have moved."""
        if agent.kind != AgentKind.GRAPH or not self.guarded:
            return True
        return agent.project in self.readable and agent.project not in self.guarded

    async def ask(self, name: str, job: str, /, **args: Any) -> Any:
        return await handlers.ask(self.readable[name], self.deployments.get(name, 0), job, **args)


_known: tuple[Any, float, Projects] | None = None


def read() -> Projects:
    folders, readable = project_folders(), {}
    for name, folder in folders.items():
        with suppress(LoadError):
            readable[name] = read_project(folder)
    guarded = frozenset(name for name in folders if name not in readable or readable[name].auth)
    deployments = Agent.objects.values_list("project").annotate(Sum("deployment"))
    return Projects(readable, guarded, dict(deployments))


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
