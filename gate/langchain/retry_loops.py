"""Notices when a `try` that was written by hand starts work over.

Python has no hook for an error that is caught. But if a loop ends as soon as a pass succeeds, then
a call that it comes back to was made by a pass that failed.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gate.core.syntax import FOR, FUNCTIONS, LOOPS, nodes_around
from gate.langchain.callers import Callers, callers, is_library

KEPT = 1000  # marks; outside a graph nothing ends, and each holds a frame
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TRY = (ast.Try, ast.TryStar)
_WITH = (ast.With, ast.AsyncWith)


@dataclass(frozen=True, slots=True)
class _Retry:
    """A loop or a `try` around a line."""

    line: int
    variables: tuple[str, ...]  # of the `for` loops around it, which tell one job from the next
    loops: bool = False
    certain: bool = False  # only an error leads to another pass
    once: bool = False  # a pass comes to the line once, and `variables` tell all jobs apart
    handling: bool = False  # the line is in an `except`


class RetryLoops:
    """Of one step."""

    def __init__(self) -> None:
        self._passes: dict[Hashable, tuple[set[str], list[Any]]] = {}

    def enter(
        self, labels: set[str], what: Hashable, likeness: str = "", by_model: bool = False
    ) -> set[str]:
        """Notes that the tool or graph `what` is called, and that `labels` stand for this call.

        Gives the labels of the calls that it makes again. Where the shape of the code does not
        prove that, the `likeness` of their arguments must agree too.
        """
        stack, failed = callers(), set[str]()
        for depth, (frame, instruction) in enumerate(stack):
            if not frame.f_code.co_exceptiontable or is_library(frame):
                continue
            for retry in _retries_in(nodes_around(frame.f_code, instruction)):
                job = [frame.f_locals.get(name) for name in retry.variables]
                mark: Hashable = (frame, retry.line, tuple(map(id, job)), what)
                if retry.loops:
                    mark = (mark, *((id(each.f_code), at) for each, at in stack[: depth + 1]))
                if not (retry.once and not _in_a_loop(stack[:depth])):
                    if not likeness or (by_model and retry.loops and not retry.certain):
                        continue  # a model may well ask for the same again
                    mark = (mark, likeness)
                earlier, _ = self._passes.pop(mark, (set(), None))
                if retry.loops or retry.handling:
                    failed |= earlier
                if not retry.handling:
                    self._passes[mark] = labels, job  # which keeps those ids taken
        while len(self._passes) > KEPT:
            self._passes.pop(next(iter(self._passes)), None)
        return failed


def _in_a_loop(stack: Callers) -> bool:
    return any(_loops_in(nodes_around(frame.f_code, at)) for frame, at in stack)


@lru_cache(4096)
def _retries_in(around: tuple[Any, ...]) -> list[_Retry]:
    found = []
    for depth, node in enumerate(around):
        outer, inner = _loops_in(around[:depth]), around[depth + 1 :]
        targets = [each.target for each in outer if isinstance(each, FOR)]
        variables = tuple(_names(targets))
        if isinstance(node, _TRY) and node.handlers:
            handling = bool(inner) and inner[0] in node.handlers
            found.append(_Retry(node.lineno, variables, handling=handling))
        elif isinstance(node, LOOPS) and not any(isinstance(n, ast.ExceptHandler) for n in inner):
            goes_on = any(isinstance(each, ast.Continue) for each in _on_success(node.body))
            certain = _leaves(node.body) and not goes_on
            once = certain and len(targets) == len(outer) and not _loops_in(inner)
            if certain or _may_leave_on_success(node):
                found.append(_Retry(node.lineno, variables, True, certain, once))
    return found


def _loops_in(nodes: Iterable[Any]) -> list[Any]:
    return [each for each in nodes if isinstance(each, LOOPS + _COMPREHENSIONS)]


def _names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))


def _leaves(block: list[ast.stmt]) -> bool:
    """Whether it always leaves its loop, if no error is raised."""

    def leaves(each: ast.stmt) -> bool:
        if isinstance(each, ast.If):
            return _leaves(each.body) and _leaves(each.orelse)
        if isinstance(each, _TRY):
            return _leaves(each.body + each.orelse + each.finalbody)
        if isinstance(each, _WITH):
            return _leaves(each.body)
        return isinstance(each, ast.Break | ast.Return | ast.Raise)

    return any(map(leaves, block))


def _may_leave_on_success(loop: ast.For | ast.AsyncFor | ast.While) -> bool:
    """Whether a `try` in it has a way out, such as `if reply.ok: break`, or `done = True`."""
    flags = set(_names([loop.test])) if isinstance(loop, ast.While) else set()
    return any(
        isinstance(each, ast.Break | ast.Return)
        or (isinstance(each, ast.Assign) and not flags.isdisjoint(_names(each.targets)))
        for each in _on_success(filter(_catches, _on_success(loop.body)))
    )


def _catches(node: Any) -> bool:
    if isinstance(node, _WITH):
        return any("suppress(" in ast.unparse(item) for item in node.items)
    return isinstance(node, _TRY) and bool(node.handlers)


def _on_success(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that is in them, but for handlers, inner loops and inner functions."""
    for node in nodes:
        if not isinstance(node, (ast.ExceptHandler, *LOOPS, *FUNCTIONS)):
            yield node
            yield from _on_success(ast.iter_child_nodes(node))
