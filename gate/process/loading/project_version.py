"""Names a version of an agent by the project's source files that it imports.

It follows import statements, not `sys.modules`: a tool may import late, and an inspection has
several agents in one process.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from gate.core.syntax import parsed
from gate.core.values import digest


def version_of_project(start: Path | None, roots: Sequence[Path], target: str) -> str:
    """It is the same in any folder, so on every worker."""
    found: dict[Path, str] = {}
    if start:
        home = start.parent
        while (home / "__init__.py").is_file() and (home.parent / "__init__.py").is_file():
            home = home.parent
        # Beside an installed package are other people's.
        places = [*roots, home.parent if (home / "__init__.py").is_file() else home]
        wanted = [start, *_files(places[-1], start.parent.relative_to(places[-1]).parts)]
        while wanted:
            if (file := wanted.pop()) not in found and any(
                map(file.is_relative_to, (*roots, home))
            ):
                with suppress(OSError, SyntaxError, ValueError):
                    code = file.read_bytes()
                    found[file] = f"{file.name} {sha256(code).hexdigest()}"
                    wanted += _imported_by(parsed(code), file, places)
    return digest(target, sorted(found.values()))[:12]


def _imported_by(tree: ast.Module, file: Path, places: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, folders = [each.name for each in node.names], places
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{each.name}".lstrip(".") for each in node.names]
            folders = file.parents[node.level - 1 : node.level] if node.level else places
        else:
            continue
        for folder in folders:
            for name in names:
                yield from _files(folder, name.split("."))


def _files(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Of the module with this dotted name, and of the packages above it."""
    for part in parts:
        candidates = (folder / f"{part}.py", folder / part / "__init__.py")
        yield from filter(Path.is_file, candidates)
        folder /= part
