"""Where a path leads, as far as its text tells."""

from __future__ import annotations

import posixpath


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path)


def inside(path: str, folder: str) -> bool:
    """Whether it is the folder or lies below it. Raises ValueError if the text can't tell."""
    if path.startswith("~") or "\\" in path or "\0" in path or "://" in path:
        raise ValueError("the path depends on who reads it")
    path, folder = normal(path), normal(folder)
    if path.startswith("/") != folder.startswith("/"):
        raise ValueError("one path is absolute and the other is relative")
    if folder == ".":
        return path.partition("/")[0] != ".."
    below = f"{path}/".removeprefix(folder.rstrip("/") + "/")
    return below != f"{path}/" and not below.startswith("../")


def stays_in(path: str, folder: str) -> bool:
    """For a path that is absolute or starts from `folder`, which is empty if it is not known."""
    try:
        return inside(path, folder if path.startswith("/") else ".")
    except ValueError:
        return False
