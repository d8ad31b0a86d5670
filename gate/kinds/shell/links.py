"""Looks at the disk for what a line's text can't tell. It runs beside the tool."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from gate.kinds.kind import MayWrite
from gate.kinds.shell.reading import OpenedFile, opened_by
from gate.kinds.shell.syntax import parse

MAX_FILES = 100_000


def doubt_about(text: str, folder: str, current: str = "") -> str:
    """Why a line that seems to stay in the folder may not. `current` is where the shell is."""
    try:
        opened = opened_by(parse(text), folder)
    except MayWrite:
        return ""  # It asks anyway.
    root, start = os.path.join(os.path.realpath(folder), ""), current or folder
    if not os.path.join(os.path.realpath(start), "").startswith(root):
        return "the shell has left the working folder"
    paths = list(islice((path for each in opened for path in _paths(each, start)), MAX_FILES))
    if len(paths) == MAX_FILES:
        return "it reads too many files to check them for links"
    if any(not os.path.join(os.path.realpath(path), "").startswith(root) for path in paths if path):
        return "a link leads out of the working folder"
    if any(_git_looks_above(each, start, root) for each in opened):
        return "git would show files from the rest of the repository, unless it is given a path"
    return ""


def _git_looks_above(opened: OpenedFile, start: str, root: str) -> bool:
    if opened.git_limits is None:
        return False
    folder = Path(os.path.realpath(os.path.join(start, opened.path)))
    tops = (each for each in (folder, *folder.parents) if _is_repository(each / ".git"))
    if next(tops, folder).is_relative_to(root):
        return False
    return not any(text and os.path.lexists(folder / text) for text in opened.git_limits)


def _is_repository(path: Path) -> bool:
    """In a work tree or a submodule, `.git` is a file."""
    return os.path.isfile(path) or os.path.isfile(path / "HEAD")


def _paths(opened: OpenedFile, start: str) -> Iterator[str]:
    """An empty one for each file that was looked at and is no link."""
    names: Iterator[str] = iter([opened.path])
    if opened.pattern:  # Wider than the shell's own reading, where Python's would differ.
        wide = re.sub(r"\{[^{}/]*\}|\[[^/]*\]", "*", opened.path)
        names = glob.iglob(wide, root_dir=start)
        if "**/" in wide:  # In zsh, that is any number of folders.
            top = re.split(r"[^/]*[*?]", wide, maxsplit=1)[0]
            yield from _links_below(os.path.join(start, top), (os.path.basename(wide) or "*",))
    for name in names:
        yield (path := os.path.join(start, name))
        yield from _links_below(path, opened.links)


def _links_below(top: str, patterns: tuple[str, ...]) -> Iterator[str]:
    for parent, folders, files in os.walk(top) if patterns else ():
        for name in (*folders, *files):
            counts = any(fnmatchcase(name.lower(), each.lower()) for each in patterns)
            yield path if counts and os.path.islink(path := os.path.join(parent, name)) else ""
