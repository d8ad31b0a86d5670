"""How to start an agent's process, and what it then loads."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from gate.core.values import digest
from gate.drex import hosts
from gate.errors import GateError, LoadError
from gate.process.source import (
    DrexSource,
    FrontDeskSource,
    MadeSource,
    ModelSource,
    ProjectSource,
    ServerSource,
    Source,
)
from nace_review.agents.blueprint import Blueprint, McpServer
from nace_review.agents.folders import project_folders, project_of
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import EXAMPLE, read_project
from nace_review.agents.stdio_servers import command_of
from nace_review.sandbox import files, secrets
from nace_review.sandbox.process import Launch

SHOP_FILE = "example-shop.sqlite3"


def launch_of(agent: Agent) -> tuple[Launch, dict[str, Any]]:
    """Reads files afresh, and may query the database. Raises LoadError."""
    prepare = {
        AgentKind.MADE.value: _made,
        AgentKind.EXAMPLE.value: _example,
        AgentKind.FRONT_DESK.value: _front_desk,
    }
    launch, source = prepare.get(agent.kind, _from_project)(agent)
    return launch, source.model_copy(update={"drex": _drex()}).model_dump(mode="json")


def _from_project(agent: Agent) -> tuple[Launch, Source]:
    project = project_of(agent)
    target = project.graph(agent.graph).target
    project.refuse_encryption()
    python = str(project.python() or sys.executable)
    others = _other_projects([*project.roots, Path(python), Path(sys.prefix)])
    launch = Launch(project.folder, agent.slug, python, project.variables(), project.roots, others)
    return launch, ProjectSource(
        folder=project.folder, roots=project.roots, target=target, store=project.store
    )


def _other_projects(needed: list[Path]) -> tuple[Path, ...]:
    """Each has keys and code of its own. One that this project imports from stays open."""
    folders = (folder.resolve() for folder in project_folders().values())
    return tuple(each for each in folders if not any(p.is_relative_to(each) for p in needed))


def _example(agent: Agent) -> tuple[Launch, Source]:
    """It works in a private folder. 0.1.0 kept its shop in the data folder, which it can't see."""
    for name in (f"{SHOP_FILE}-journal", SHOP_FILE) if agent.graph == "support" else ():
        new = files.private_folder(agent.slug) / name
        if not os.path.lexists(new):
            with suppress(FileNotFoundError):
                shutil.move(settings.DATA_DIR / name, new)
    target = read_project(EXAMPLE).graph(agent.graph).target
    return Launch(None, agent.slug), ProjectSource(folder=EXAMPLE, roots=(), target=target)


def _front_desk(agent: Agent) -> tuple[Launch, Source]:
    return Launch(None, agent.slug), FrontDeskSource()


def _made(agent: Agent) -> tuple[Launch, Source]:
    blueprint, borrowed = Blueprint.model_validate(agent.blueprint), _borrowed_variables(agent)
    variables = secrets.environment(agent.slug, borrowed)
    source = MadeSource(
        version=digest(blueprint.without_keys())[:12],
        models=tuple(ModelSource(**each.model_dump()) for each in blueprint.models),
        system_prompt=blueprint.system_prompt,
        servers=tuple(server_source(each, variables) for each in blueprint.servers),
    )
    return Launch(None, agent.slug, env=borrowed), source


def _borrowed_variables(agent: Agent) -> dict[str, str]:
    """Keys in the env file of a deployment's only project serve agents without code too."""
    folders = project_folders()
    name = next(iter(folders)) if len(folders) == 1 else agent.project
    with suppress(KeyError, LoadError):
        return read_project(folders[name]).variables()
    return {}


def server_source(server: McpServer, variables: dict[str, str]) -> ServerSource:
    return ServerSource(
        name=server.place,
        tools=server.tools,
        url=server.url,
        headers=server.headers(variables),
        secret=server.secret,
        command=command_of(server.stdio, variables) if server.stdio else None,
    )


def _drex() -> DrexSource | None:
    if hosts.drex_is_on():
        with suppress(GateError):  # a wrong address is the judge's to report
            host = hosts.Host.configured()
            return DrexSource(base_url=host.base_url, model=host.model_from_environment())
    return None
