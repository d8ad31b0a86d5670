"""What cards call a graph's agent, until someone gives it a name."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from contextlib import suppress

from gate.core.text import storable
from nace_review.agents.project import Project

# Templates, containers and habit give these to any graph or project.
_GENERIC = {
    *("agent", "agents", "app", "assistant", "backend", "bot", "code", "default", "graph"),
    *("graphs", "main", "my_agent", "project", "server", "src", "workflow"),
}
LONGEST = 90  # of a project's name, which leaves room for any key


def is_generic(name: str) -> bool:
    return name.lower().replace("-", "_") in _GENERIC


def default_name(project: Project, key: str) -> str:
    """Its key, or its project's name if the key says nothing."""
    names = (name for name in _names_of(project) if name and not is_generic(name))
    if not is_generic(key) or not (name := storable(next(names, ""))[:LONGEST]):
        return key
    return name if sum(map(is_generic, project.graphs)) == 1 else f"{key} ({name})"


def _names_of(project: Project) -> Iterator[str]:
    yield project.name
    yield project.folder.name
    file = project.folder / "pyproject.toml"
    with suppress(OSError, ValueError, LookupError, TypeError):
        if file.is_file():
            yield str(tomllib.loads(file.read_text("utf-8-sig"))["project"]["name"])
