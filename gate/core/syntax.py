"""Reading the source of running code."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

FOR = (ast.For, ast.AsyncFor)
LOOPS = (*FOR, ast.While)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def parsed(source: bytes | str) -> ast.Module:
    """Python 3.11 raises SystemError if another thread parses at the same moment."""
    for _ in range(10):
        with suppress(SystemError):
            return ast.parse(source)
    return ast.parse(source)


def nodes_around(code: CodeType, instruction: int) -> tuple[Any, ...]:
    """Those of its function that enclose an instruction's line, outermost first."""
    line = next(islice(code.co_positions(), instruction // 2, None))[0]
    return _around(code.co_filename, line or 0)


@lru_cache(4096)
def _around(file: str, line: int) -> tuple[Any, ...]:
    found: list[Any] = []
    node: Any = _module(file)
    while node := next((each for each in _children(node) if _has(each, line)), None):
        if isinstance(node, FUNCTIONS):
            found.clear()
        elif not (isinstance(node, LOOPS) and any(_has(each, line) for each in node.orelse)):
            in_head = isinstance(node, FOR) and _has(node.iter, line)
            found += [] if in_head else [node]
    return tuple(found)


def _children(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if hasattr(child, "lineno") else _children(child)


def _has(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


@lru_cache(16)
def _module(file: str) -> ast.Module:
    try:
        return parsed("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # it has been edited since it was loaded
        return parsed("")
