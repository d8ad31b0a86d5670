"""Imports what an entry of langgraph.json names. It blocks, for as long as that code likes."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import sysconfig
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from gate.core.values import digest
from gate.errors import LoadError
from gate.process.source import ProjectSource


@dataclass(frozen=True)
class Imported:
    value: Any
    owner: Any  # the module that holds it or, for `Class.method`, the class
    name: str
    file: Path | None  # of the module that the entry names


def import_target(project: ProjectSource) -> Imported:
    target = project.target
    where, _, names = (part.strip() for part in target.rpartition(":"))
    if not where or not names:
        raise LoadError(f"{target!r} must be like ./pkg/file.py:graph or pkg.module:graph.")
    for root in project.roots:
        _search(root)
    importlib.invalidate_caches()
    is_file = where.endswith(".py") or "/" in where
    owner = value = _import_file(project, where) if is_file else importlib.import_module(where)
    file = getattr(value, "__file__", None)
    for name in names.split("."):
        if not hasattr(value, name):
            raise LoadError(f"{where} has nothing named {names}.")
        owner, value = value, getattr(value, name)
    return Imported(value, owner, name, Path(file) if file else None)


def _search(folder: Path) -> None:
    """Before installed packages, but after the standard library: a project may have email.py."""
    if str(folder) not in sys.path:
        packages = sysconfig.get_path("purelib")
        sys.path.insert(sys.path.index(packages) if packages in sys.path else 0, str(folder))


def _import_file(project: ProjectSource, where: str) -> ModuleType:
    """Under the name by which the project's other modules know it, so that it is run once."""
    path = (project.folder / where).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise LoadError(f"There is no Python file {where} in {project.folder}.")
    top = path.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    _search(top)
    holding = [root for root in project.roots if top.is_relative_to(root)]
    root = max(holding, key=lambda root: len(root.parts), default=top)
    parts = path.relative_to(root).with_suffix("").parts
    name = ".".join(parts[:-1] if path.stem == "__init__" else parts)
    if not _leads_to(parts[0], root):
        name = f"{_private_package(root)}.{name}"
    return importlib.import_module(name)


def _leads_to(name: str, root: Path) -> bool:
    """Whether a top-level name means this project's module, and not another of that name."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return False
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    return any(Path(place).resolve().parent == root for place in places)


def _private_package(root: Path) -> str:
    spec = ModuleSpec(f"project_{digest(str(root))[:8]}", None, is_package=True)
    spec.submodule_search_locations = [str(root)]
    sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    return spec.name
