"""Tells one version of a tool from another, so that an approval covers only what was shown.

It goes by source code, and never by values: those may differ in each process that loads it.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from langchain_core.tools import BaseTool

from gate.core.values import digest
from gate.langchain.binding import schema_of
from gate.langchain.parts import is_the_agents_own
from gate.process.source import ProjectSource


def version_of(tool: BaseTool) -> str:
    """A digest of its description, its schema and its code, with spaces between."""
    bodies = [vars(tool).get("func"), vars(tool).get("coroutine"), type(tool)]
    code = [_code_digest(*_origin(body)) for body in bodies if body]
    return " ".join(digest(part)[:12] for part in (tool.description, schema_of(tool), code))


def version_of_project(project: ProjectSource) -> str:
    """A digest of the project's own files that are imported. It is the same in any folder."""
    files = {}
    for name, module in list(sys.modules.items()):
        if source := _source(name):
            path = Path(vars(module)["__file__"])
            if roots := [root for root in project.roots if path.is_relative_to(root)]:
                files[path.relative_to(roots[0]).as_posix()] = sha256(source).hexdigest()
    return digest(project.target, files)[:12]


def remember_sources() -> None:
    """Call it after an import, since a deploy may replace the files under a running process."""
    for name in list(sys.modules):
        _source(name)


def _origin(body: Any) -> tuple[str, str]:
    """Its module, and the top-level name under which its source stands."""
    while isinstance(body := inspect.unwrap(body), partial):
        body = body.func
    named = body if hasattr(body, "__qualname__") else type(body)
    return str(named.__module__), named.__qualname__.partition(".")[0]


@cache
def _source(module: str) -> bytes:
    """Nothing for a library's module."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if file and is_the_agents_own(SimpleNamespace(__module__=module)):
        with suppress(OSError):
            return Path(file).read_bytes()
    return b""


@cache
def _code_digest(module: str, name: str) -> str:
    """Of the statements that define the name, and in turn of all that those use."""
    wanted, seen = [(module, name)], set()
    # A class or a factory gets its settings where it is called: `RefundTool(currency="EUR")`.
    texts = set(map(ast.unparse, _module(module).calls.get(name, ())))
    while wanted:
        if (current := wanted.pop()) in seen:
            continue
        seen.add(current)
        found = _module(current[0])
        if current[1] in found.imports:
            wanted.append(found.imports[current[1]])
        for statement in found.statements.get(current[1], ()):
            texts.add(ast.unparse(statement))
            wanted += found.uses(statement)
    return digest(name, sorted(texts))


class _Module:
    """A module's top-level statements, by the names that they define or change."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.statements: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        self.calls: defaultdict[str, list[ast.Call]] = defaultdict(list)
        self.imports: dict[str, tuple[str, str]] = {}
        with suppress(SyntaxError, ValueError, ImportError):
            self._read(ast.parse(_source(name)))

    def _read(self, tree: ast.Module) -> None:
        for statement in tree.body:
            for name in _defined_by(statement):
                self.statements[name].append(statement)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                self.calls[node.func.id].append(node)
            elif isinstance(node, ast.Import):
                self.imports |= {each.asname or each.name: (each.name, "") for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                package = getattr(sys.modules[self.name], "__package__", None)
                home = resolve_name("." * node.level + (node.module or ""), package)
                self.imports |= {each.asname or each.name: (home, each.name) for each in node.names}

    def uses(self, statement: ast.stmt) -> Iterator[tuple[str, str]]:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                yield self.name, node.id
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in self.imports:
                yield ".".join(filter(None, self.imports[ast.unparse(node.value)])), node.attr


_module = cache(_Module)


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)  # under an `if` or a `try`
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            # Also `RATES["EUR"] = 1`, which changes RATES.
            names.update(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
    return names
