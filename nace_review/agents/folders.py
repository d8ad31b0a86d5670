"""The projects that NACE_REVIEW_AGENTS_DIR lists, and which of them is an agent's."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from gate.core.text import storable
from gate.errors import LoadError
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import FILE, Project, read_project

NO_FOLDER = f"Set NACE_REVIEW_AGENTS_DIR to the folder that holds your {FILE}."


def project_folders() -> dict[str, Path]:
    """By the folder's name. Where two share that, their parents' names tell them apart."""
    found = [each for listed in settings.AGENTS_DIRS for each in _projects_in(listed)]
    # Listed twice, a project would have a second agent for each graph, with a fresh policy.
    folders = list({each.resolve(): each for each in reversed(found)}.values())[::-1]
    named: dict[Path, str] = {}
    for depth in range(1, max((len(each.parts) for each in folders), default=0) + 1):
        names = {each: Path(*each.parts[-depth:]).as_posix() for each in folders}
        counts = Counter(names.values())
        named = {each: name for each, name in names.items() if counts[name] == 1} | named
    return {storable(named[each]): each for each in folders}


def _projects_in(folder: Path) -> list[Path]:
    """With none, the folder itself, so that the error names the file that is missing."""
    with suppress(OSError):
        if not (folder / FILE).exists():
            inside = sorted(file.parent for file in folder.glob(f"*/{FILE}"))
            return [each for each in inside if not each.name.startswith(".")] or [folder]
    return [folder]


def project_of(agent: Agent) -> Project:
    folders = project_folders()
    return read_project(folders[project_name(agent, folders)])


def project_name(agent: Agent, folders: dict[str, Path]) -> str:
    """Its project's name now. A deployment's only project may move, and be joined by others.

    In any doubt this raises LoadError: a wrong guess would run other code under the agent's policy.
    """
    if agent.project in folders:
        return agent.project
    if not folders:
        raise LoadError(NO_FOLDER)
    if not may_have_moved(agent):
        raise LoadError(f"NACE_REVIEW_AGENTS_DIR does not list its project, {agent.project}.")
    known = set(Agent.objects.filter(kind=AgentKind.GRAPH).values_list("project", "graph"))
    free = [name for name in folders if (name, agent.graph) not in known]
    if len(folders) == 1 and free:
        return free[0]
    keys = {agent.graph} | {key for project, key in known if project == agent.project}
    graphs = {name: read_project(folders[name]).graphs.keys() for name in free}
    shared = {name: len(keys & has) for name, has in graphs.items() if agent.graph in has}
    best = [name for name, count in shared.items() if count == max(shared.values())]
    if not best:
        raise LoadError(f"No project has a graph named {agent.graph!r} for it.")
    if len(best) > 1:
        raise LoadError(
            f"The projects {' and '.join(best)} each have a graph named {agent.graph!r}. "
            "Choose its own under Graph, on the agent's page."
        )
    return best[0]


def may_have_moved(agent: Agent) -> bool:
    """Whether its project was the only one. An agent from 0.1.0 has a blank name for that."""
    others = Agent.objects.filter(kind=AgentKind.GRAPH).exclude(project__in=["", agent.project])
    return not agent.project or not others.exists()
