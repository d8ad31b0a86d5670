"""Whether a whole line only reads, and stays in the working folder."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from gate.kinds.kind import MayWrite, words
from gate.kinds.paths import stays_in
from gate.kinds.shell.git import git_limits
from gate.kinds.shell.programs import links_followed, links_listed, lists_names, paths_read
from gate.kinds.shell.syntax import Command, Line, Word

MAX_FOLDERS = 16
_SOCKET = re.compile(r"/+(dev/(tcp|udp)|inet[46]?)/")  # to bash, and to gawk
_REDEFINE = words("alias eval exec trap hash enable shopt pushd popd builtin")
_STEERING = re.compile(r"\b(CDPATH|LD_\w+|GIT_\w+|RIPGREP_\w+|POSIXLY_CORRECT|PAGER|PROMPT_\w+)=")


class OpenedFile(NamedTuple):
    path: str  # absolute, or from where the line starts
    pattern: bool
    links: tuple[str, ...]  # patterns for the names of links below it that are followed too
    git_limits: tuple[str, ...] | None = None  # for the folder that git runs in


def opened_by(line: Line, folder: str, besides: Collection[str] = ()) -> list[OpenedFile]:
    """What a line that only reads may open. Raises MayWrite for any other line.

    Commands that start with one of `besides` are let through, whatever they do.
    """
    if line.obstacle or not line.commands:
        raise MayWrite(line.obstacle or "it has no command")
    opened: list[OpenedFile] = []
    listed: list[OpenedFile] = []  # where the names in the pipe were found
    here, visited, names = {""}, {""}, False
    for at, command in enumerate(line.commands):
        if not set(command.before) <= {"&&", "|"}:
            here = set(visited)  # An earlier `cd` may have failed, or been skipped.
        fed = names and command.before == ["|"] and not command.inputs
        names, links, first = False, links_followed(command.words), len(opened)
        if command.texts[0] == "cd":
            paths = [_target(command)]
        elif starts_with(command, besides):
            paths = []
        else:
            paths = paths_read(command.words, fed)
            names = lists_names(command.words, fed)
            paths = paths or [Word(".")] * bool(links or names)
        for text, pattern in (*paths, *command.inputs):
            for path in (posixpath.join(start, text) for start in here if text != "/dev/null"):
                if not stays_in(path, folder) or _SOCKET.match(path) or (pattern and _climbs(path)):
                    raise MayWrite(f"{text[:80]} is not known to be in the working folder")
                opened.append(OpenedFile(path, pattern, links))
        if command.texts[0] == "git" and paths:
            limits, own = git_limits(command.words[1:]), slice(first, first + len(here))
            opened[own] = [each._replace(git_limits=limits) for each in opened[own]]
        if command.texts[0] == "xargs" and fed:
            opened += listed
        elif names:
            links, listed = links_listed(command.words), listed if fed else []
            listed += [each._replace(links=links) for each in opened[first:] if links]
        if command.texts[0] == "cd":
            moved = {posixpath.join(start, paths[0].text) for start in here}
            here = moved if _must_succeed(command, line.commands[at + 1 : at + 2]) else here | moved
            visited |= moved
            if len(visited) > MAX_FOLDERS:
                raise MayWrite("it changes folder too often to follow")
    return opened


def starts_with(command: Command, starts: Collection[str]) -> bool:
    """By whole words, so that `git status` is not the start of `git status-all`."""
    wanted = (start.split() for start in starts)
    return any(each and command.words[: len(each)] == list(map(Word, each)) for each in wanted)


def changes_shell(line: Line, folder: str) -> bool:
    """Whether a shell that remembers may now be elsewhere, or give names another meaning."""
    if line.defines or not line.whole:
        return True
    for command in line.commands:
        program = "".join(command.texts[:1])
        if program in _REDEFINE or (program == "export" and _STEERING.search(command.source)):
            return True
        if "cd" in command.texts[:2]:
            try:
                target = _target(command).text
            except MayWrite:
                return True
            if not stays_in(target, folder):
                return True
    return False


def _climbs(pattern: str) -> bool:
    """Older shells let `.*` match `..`, and in zsh `**/` may stand for no folder at all."""
    parts = re.sub(r"\[[^/]*", "*", pattern).split("/")
    wild = (part for part in parts if part.startswith(".") and part != "..")
    return any(fnmatchcase("..", part) for part in wild) or ("**" in pattern and ".." in parts)


def _target(command: Command) -> Word:
    match command.words:
        case [_, target] if not target.pattern and target.text[:1] not in ("", "-", "+"):
            return target
    raise MayWrite("cd goes to a folder that the line does not name")


def _must_succeed(command: Command, following: Sequence[Command]) -> bool:
    """Whether the next command runs only after this `cd` has moved the shell."""
    own_shell = command.before[-1] in (";", "&&", "(")
    return own_shell and any(each.before == ["&&"] for each in following)
