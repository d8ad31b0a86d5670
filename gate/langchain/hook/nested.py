"""Shows the gate each function that a node defines as it runs, which no search could find before.

The node's file is compiled again with a decorator on every inner `def`, and the node gets that
code. It is left alone unless the file, compiled as it is, gives the very code that the node has.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from gate.core.syntax import parsed

Watcher = Callable[[FunctionType], FunctionType]
_WATCHER = "\0the gate's decorator"  # a constant, which is swapped once the file is compiled
_DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)


def defined_in(function: FunctionType) -> set[str]:
    return {each.co_name for each in _inner(function.__code__) if each.co_name.isidentifier()}


def watch_definitions(function: FunctionType, watcher: Watcher) -> None:
    """From its next call on, `watcher` gets each function that it defines, and gives it back."""
    code = function.__code__
    if defined_in(function):
        source = "".join(linecache.getlines(code.co_filename))
        function.__code__ = _watched(source, code.co_filename, watcher).get(code, code)


@lru_cache(64)
def _watched(source: str, file: str, watcher: Watcher) -> dict[CodeType, CodeType]:
    try:
        tree = parsed(source)
        plain = compile(tree, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # it has been edited since it was loaded
        return {}
    functions = [each for each in ast.walk(tree) if isinstance(each, _DEFS)]
    for node in {each for outer in functions for each in ast.walk(outer) if each is not outer}:
        if isinstance(node, _DEFS):
            node.decorator_list.append(ast.copy_location(ast.Constant(_WATCHER), node))
    watched = _with_watcher(compile(tree, file, "exec", dont_inherit=True), watcher)
    return dict(zip(_inner(plain), _inner(watched), strict=True))


def _with_watcher(code: CodeType, watcher: Watcher) -> CodeType:
    def swapped(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _with_watcher(constant, watcher)
        return watcher if type(constant) is str and constant == _WATCHER else constant

    return code.replace(co_consts=tuple(map(swapped, code.co_consts)))


def _inner(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _inner(each)
