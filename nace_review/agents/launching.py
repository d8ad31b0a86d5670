"""How to start an agent's process, and what it then loads."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from gate.core.values import digest
from gate.errors import LoadError
from gate.process.source import MadeSource, ModelSource, ProjectSource, ServerSource
from nace_review.agents.blueprint import Blueprint, Server
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import EXAMPLE, RESERVED, Project, agents_project, read_project


@dataclass(frozen=True)
class Launch:
    folder: Path | None
    name: str
    python: str
    env: dict[str, str]
    roots: tuple[Path, ...]


def launch_of(agent: Agent) -> tuple[Launch, dict[str, Any]]:
    """Reads the project's files afresh. Raises LoadError."""
    if agent.kind == AgentKind.MADE:
        return _launch_made(agent)
    project = read_project(EXAMPLE) if agent.kind == AgentKind.EXAMPLE else agents_project()
    target = project.entry(agent.graph).target
    source = ProjectSource(folder=project.folder, roots=project.roots, target=target)
    launch = Launch(project.folder, agent.slug, sys.executable, _variables(project), project.roots)
    return launch, source.model_dump(mode="json")


def _launch_made(agent: Agent) -> tuple[Launch, dict[str, Any]]:
    blueprint = Blueprint.model_validate(agent.blueprint)
    variables = {}
    with suppress(LoadError):  # keys in the project's env file serve these agents too
        variables = _variables(agents_project())
    source = MadeSource(
        version=digest(agent.blueprint)[:12],
        models=tuple(ModelSource(**each.model_dump()) for each in blueprint.models),
        system_prompt=blueprint.system_prompt,
        servers=tuple(server_source(each, variables) for each in blueprint.servers),
    )
    launch = Launch(settings.AGENTS_DIR, agent.slug, sys.executable, variables, ())
    return launch, source.model_dump(mode="json")


def server_source(server: Server, variables: dict[str, str]) -> ServerSource:
    return ServerSource(
        name=server.place,
        tools=server.tools,
        url=server.url,
        headers=server.headers(variables),
        secret=server.secret,
    )


def _variables(project: Project) -> dict[str, str]:
    found = project.variables().items()
    return {name: value for name, value in found if not name.upper().startswith(RESERVED)}
