"""An agent's own modules as source code: what each defines, changes, calls and imports."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import SimpleNamespace

from gate.core.syntax import parsed
from gate.langchain.parts import is_framework

Name = tuple[str, str]  # a module, and a top-level name in it
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def remember_sources() -> None:
    """Call it after an import, since a deploy may replace the files under a running process."""
    for name in list(sys.modules):
        source_of(name)


def is_own(module: str) -> bool:
    return _file(module) is not None


@cache
def _file(module: str) -> Path | None:
    """None for a library's. It imports nothing, so a module that a tool imports late counts too."""
    ours = module.partition(".")[0] in ("nace_review", "gate", "__main__", "")
    if ours or is_framework(SimpleNamespace(__module__=module)):
        return None
    package, _, last = module.rpartition(".")
    if module in sys.modules:
        file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    else:
        file = getattr(PathFinder.find_spec(last, _folders(package)), "origin", None)
    return Path(str(file)) if str(file).endswith(".py") and "-packages" not in str(file) else None


def _folders(package: str) -> list[str]:
    if not package:
        return sys.path
    if package in sys.modules:
        return list(getattr(sys.modules[package], "__dict__", {}).get("__path__", ()))
    outer, _, last = package.rpartition(".")
    return [str(Path(folder, last)) for folder in _folders(outer) if Path(folder, last).is_dir()]


@cache
def source_of(module: str) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if (file := _file(module)) else b""
    return b""


class Module:
    def __init__(self, name: str) -> None:
        self.name, self._tree = name, ast.Module([], [])
        self.imports: defaultdict[str, list[Name]] = defaultdict(list)  # by the name that it binds
        self.imported: set[str] = set()
        with suppress(SyntaxError, ValueError):
            self._tree = parsed(source_of(name))
        file = _file(name)
        package = name if file and file.stem == "__init__" else name.rpartition(".")[0]
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                for each in node.names:
                    top = each.name.partition(".")[0]
                    self.imports[each.asname or top].append((each.name if each.asname else top, ""))
                    self.imported.add(each.name)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    home = resolve_name("." * node.level + (node.module or ""), package)
                    for each in node.names:
                        self.imports[each.asname or each.name].append((home, each.name))
                        self.imported |= {home, f"{home}.{each.name}"}

    @cached_property
    def changes(self) -> dict[Name, list[ast.stmt]]:
        """Its top-level statements, by the names that they define or change."""
        found = defaultdict(list)
        for statement in self._tree.body:
            for target in _targets_of(statement):
                for name in self._meanings(target):
                    found[name].append(statement)
        return found

    @cached_property
    def calls(self) -> dict[Name, list[tuple[ast.Call, ast.stmt]]]:
        """By what is called, or given to `partial`. Each comes with its top-level statement."""
        found = defaultdict(list)
        for statement in self._tree.body:
            for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
                binds = call.args and _path(call.func)[-1:] == ["partial"]
                for name in self._meanings(_path(call.args[0] if binds else call.func)):
                    found[name].append((call, statement))
        return found

    def uses(self, node: ast.AST) -> Iterator[Name]:
        for each in ast.walk(node):
            if isinstance(each, ast.Name | ast.Attribute):
                yield from self._meanings(_path(each))

    def _meanings(self, path: list[str], seen: frozenset[Name] = frozenset()) -> Iterator[Name]:
        """What `a.b.c` may stand for, here or through imports. A module as such is no name."""
        if not path or (self.name, path[0]) in seen or not is_own(self.name):
            return
        first, *rest = path
        seen |= {(self.name, first)}
        homes = self.imports.get(first, [])
        if not any(is_own(".".join(filter(None, home))) or not home[1] for home in homes):
            yield self.name, first
        for home, name in [*homes, *((home, first) for home, _ in self.imports.get("*", ()))]:
            inner = [name, *rest] if name else rest
            while inner:  # each part is a name in the module, or else a module in the package
                yield from module_named(home)._meanings(inner, seen)
                home, inner = f"{home}.{inner[0]}", inner[1:]


module_named = cache(Module)


def with_imports(names: Iterable[str]) -> list[Module]:
    """Those of the agent's modules, and all of its modules that they lead to."""
    found, waiting = dict[str, Module](), list(names)
    while waiting:
        if (name := waiting.pop()) not in found and is_own(name):
            found[name] = module_named(name)
            waiting += found[name].imported
    return list(found.values())


def _path(node: ast.AST) -> list[str]:
    """`a.b["c"]` is a path to a part of `a.b`."""
    if isinstance(node, ast.Attribute):
        return [*outer, node.attr] if (outer := _path(node.value)) else []
    if isinstance(node, ast.Subscript):
        return _path(node.value)
    return [node.id] if isinstance(node, ast.Name) else []


def _targets_of(node: ast.AST) -> Iterator[list[str]]:
    if isinstance(node, _DEFINITIONS):
        yield [node.name]
        for each in ast.walk(node):
            yield from ([name] for name in each.names) if isinstance(each, ast.Global) else ()
        return
    if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
        return
    if isinstance(getattr(node, "ctx", None), ast.Store):
        yield _path(node)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield _path(node.value.func)[:-1]  # such as `SETTINGS.update(unit="EUR")`
    if not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _targets_of(child)
