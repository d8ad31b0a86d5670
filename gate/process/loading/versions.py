"""Tells one version of a tool from another, so that an approval covers only what was shown.

It goes by source code, and never by values: those may differ in each process that loads it.
"""

from __future__ import annotations

import ast
import inspect
import sys
import weakref
from functools import cache, partial, wraps
from types import FrameType
from typing import Any

from langchain_core.tools import BaseTool

from gate.core.values import digest
from gate.langchain.binding import schema_of
from gate.process.loading.sources import Module, Name, is_own, module_named, with_imports

_makers: dict[int, frozenset[str]] = {}  # the modules whose code was making each tool, by its id


def version_of(tool: BaseTool) -> str:
    """A digest of its description, its schema and its code, with spaces between."""
    bodies = [vars(tool).get("func"), vars(tool).get("coroutine"), type(tool)]
    makers = _makers.get(id(tool), frozenset())
    code = [_code_digest(*_origin(body), makers, tool.name) for body in bodies if body]
    return " ".join(digest(part)[:12] for part in (tool.description, schema_of(tool), code))


@cache
def watch_tools() -> None:
    """Notes where each tool is made, since that is where to look for its settings.

    The modules that happen to be loaded would not do, as they differ from process to process.
    """
    base: Any = BaseTool
    make = base.__init__

    @wraps(make)
    def making(tool: BaseTool, /, **fields: Any) -> None:
        make(tool, **fields)
        _makers[id(tool)] = _modules_at(sys._getframe(1))
        weakref.finalize(tool, _makers.pop, id(tool), None)

    base.__init__ = making


def _modules_at(frame: FrameType | None) -> frozenset[str]:
    """Up to the module that is being imported, whoever imports it."""
    names = set()
    while frame:
        names.add(str(frame.f_globals.get("__name__")))
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    return frozenset(filter(is_own, names))


def _origin(body: Any) -> tuple[Name, bool]:
    """The top-level name under which its source stands, and whether that is a class or factory."""
    while isinstance(body := inspect.unwrap(body), partial):
        body = body.func
    named = body if hasattr(body, "__qualname__") else type(body)
    top, nested, _ = named.__qualname__.partition(".")
    return (str(named.__module__), top), bool(nested) or isinstance(named, type)


@cache
def _code_digest(origin: Name, makes_it: bool, makers: frozenset[str], tool_name: str) -> str:
    if not is_own(origin[0]):
        return digest(origin[1], [])
    code = _Code(with_imports({origin[0], *makers}), tool_name)
    code.add_name(origin)
    code.add_calls(origin, only_partial=not makes_it)
    return digest(origin[1], code.texts())


class _Code:
    """The statements that a tool depends on, gathered from the modules that make it."""

    def __init__(self, modules: list[Module], tool_name: str) -> None:
        self._modules, self._tool_name = modules, tool_name
        self._nodes: set[ast.AST] = set()
        self._names: set[Name] = set()
        self._waiting: list[tuple[Module, ast.AST, ast.AST | None]] = []

    def add_name(self, name: Name) -> None:
        """What defines it, and what changes it, be that in another module."""
        if name in self._names:
            return
        self._names.add(name)
        for module in {module_named(name[0]), *self._modules}:
            for statement in module.changes.get(name, ()):
                self._waiting.append((module, statement, None))
                if isinstance(statement, ast.FunctionDef) and statement.name != name[1]:
                    self.add_calls((module.name, statement.name))  # it sets a global

    def add_calls(self, name: Name, *, only_partial: bool = False) -> None:
        """A class or a factory gets its settings where it is called: `Refund(unit="EUR")`."""
        for module in self._modules:
            for call, statement in module.calls.get(name, ()):
                if only_partial and not ast.unparse(call.func).endswith("partial"):
                    continue
                assigned = isinstance(statement, ast.Assign) and statement.value is call
                if not (assigned and self._makes_another_tool(module, statement)):
                    self._waiting.append((module, statement if assigned else call, statement))

    def _makes_another_tool(self, module: Module, statement: Any) -> bool:
        scope = getattr(sys.modules.get(module.name), "__dict__", {})
        made = scope.get(ast.unparse(statement.targets[0]))
        return issubclass(type(made), BaseTool) and getattr(made, "name", "") != self._tool_name

    def texts(self) -> list[str]:
        while self._waiting:
            module, node, around = self._waiting.pop()
            if node not in self._nodes:
                self._nodes.add(node)
                for name in module.uses(node):
                    self.add_name(name)
                if isinstance(around, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    self._add_locals(module, node, around)
        return sorted(set(map(ast.unparse, self._nodes)))

    def _add_locals(self, module: Module, node: ast.AST, around: Any) -> None:
        """A call inside a function may take that function's variables, or its parameters."""
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        for each in ast.walk(around):
            if isinstance(each, ast.Assign | ast.AnnAssign):
                targets = each.targets if isinstance(each, ast.Assign) else [each.target]
                stored = (part for target in targets for part in ast.walk(target))
                if any(getattr(part, "id", None) in used for part in stored):
                    self._waiting.append((module, each, around))
            elif isinstance(each, ast.arguments) and used & _parameters(each):
                self._waiting.append((module, each, None))
                self.add_calls((module.name, around.name))


def _parameters(node: ast.arguments) -> set[str]:
    return {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
