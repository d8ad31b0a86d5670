"""Reading, editing and writing a file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

from gate.kinds.kind import Caution, Kind, MayWrite, Offer, literal
from gate.kinds.paths import normal, stays_in

_PATHS = ("file_path", "path", "filename", "file", "dir_path", "repo_path")
_PAIRS = (
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("oldText", "newText"),
    ("old_text", "new_text"),
    ("old", "new"),
)
_CONTENTS = ("content", "file_text", "text", "contents")
# What is in git's own folder decides which programs `git status` runs.
_NOT_GIT = literal(r"(?i)(^|/)\.git(/|$)")


class FileRead(Kind):
    name = "file_read"
    usual = (*_PATHS, "pattern")
    reading = "The tool only reads files."

    def check_reads(self) -> None:
        # An MCP server is started with its bounds. Any other tool may open whatever it is given.
        folder = self.call.folder or "/" * self.call.from_server
        names = {self.argument, "paths", "pattern", *_PATHS}
        if "grep" in self.call.name.lower():  # its pattern is for the text in the files
            names.remove("pattern")
        values = (value for name, value in self.args.items() if name in names)
        for path in (p for each in values for p in (each if isinstance(each, list) else [each])):
            if isinstance(path, str) and not stays_in(path, folder):
                raise MayWrite(f"{path[:80]} is not known to be in the working folder")

    @property
    def shown(self) -> set[str]:
        return set()


class _FileChange(Kind):
    usual = _PATHS
    noun = ""

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        if ".." in self.text.split("/"):
            yield Caution("The path climbs out of a folder.", f"It is {normal(self.text)[:200]}.")
        elif self.call.folder and self.text and not stays_in(self.text, self.call.folder):
            yield Caution("The file is outside the working folder.", self.call.folder)

    def offers(self) -> Iterator[Offer]:
        path, root = normal(self.text), self.call.folder
        if not self.text or any(self.cautions({})):
            yield from super().offers()
            return
        yield Offer(
            f"{self.noun} {posixpath.basename(path)}", f"{self.subject} == {literal(self.text)}"
        )
        root = normal(root) if root and path.startswith("/") else "" if path[0] == "/" else "."
        parent = posixpath.dirname(path)
        places = {}
        if parent not in ("", "/", root):
            places[parent] = f"under {posixpath.relpath(parent, root) if root else parent}/"
        if root:
            places[root] = "in the working folder"
        for folder, where in places.items():
            test = (
                f"{self.subject}.inside({literal(folder)}) && !{self.subject}.matches({_NOT_GIT})"
            )
            yield Offer(f"{self.noun.split()[0]} {where}", test)


class FileEdit(_FileChange):
    name = "file_edit"
    title = "The edit"
    noun = "edits of"

    @property
    def changes(self) -> list[tuple[str, str]]:
        """Each text to find, with what replaces it."""
        edits = self.args.get("edits")
        pairs = [_pair(each) for each in (edits if isinstance(edits, list) else [self.args])]
        return (
            [(each[old], each[new]) for each, old, new in pairs] if all(p[1] for p in pairs) else []
        )

    @property
    def authored(self) -> dict[str, Any]:
        if not self.changes:
            return self.args
        if isinstance(edits := self.args.get("edits"), list):
            return self.args | {"edits": list(map(_added, edits))}
        return _added(self.args)

    @property
    def everywhere(self) -> bool:
        return self.args.get("replace_all") is True

    @property
    def shown(self) -> set[str]:
        if not (self.text and self.changes):
            return set()
        if isinstance(edits := self.args.get("edits"), list):
            return {self.argument, *["edits"] * all(len(each) == 2 for each in edits)}
        flag = ["replace_all"] * isinstance(self.args.get("replace_all"), bool)
        return {self.argument, *_pair(self.args)[1:], *flag}

    def fits(self) -> bool:
        return bool(self.shown)


class FileWrite(_FileChange):
    name = "file_write"
    title = "The file"
    noun = "writes to"

    @property
    def content(self) -> str | None:
        content = self.args.get(self.first(_CONTENTS))
        return content if isinstance(content, str) else None

    @property
    def appends(self) -> bool:
        return self.args.get("append") is True or self.args.get("mode") in ("a", "append")

    @property
    def shown(self) -> set[str]:
        whole = self.text and self.content is not None
        return {self.argument, self.first(_CONTENTS)} if whole else set()

    def fits(self) -> bool:
        return bool(self.shown) and any(
            word in self.call.name.lower() for word in ("write", "create")
        )


def _added(edit: dict[str, Any]) -> dict[str, Any]:
    """With no old text, and only the lines of the new text that the old one lacks."""
    _, old, new = _pair(edit)
    before = set(edit[old].split("\n"))
    added = "\n".join(line for line in edit[new].split("\n") if line not in before)
    return {name: value for name, value in edit.items() if name != old} | {new: added}


def _pair(edit: Any) -> tuple[Any, str, str]:
    """The edit, and its names for the old text and the new."""
    for names in _PAIRS if isinstance(edit, dict) else ():
        if all(isinstance(edit.get(name), str) for name in names):
            return edit, *names
    return edit, "", ""
