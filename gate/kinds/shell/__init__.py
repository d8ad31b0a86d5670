"""A line for a POSIX shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from gate.kinds.kind import Caution, Kind, MayWrite, Offer, in_cel, listed, literal, words
from gate.kinds.paths import stays_in
from gate.kinds.shell.effects import effects_of
from gate.kinds.shell.reading import changes_shell, opened_by
from gate.kinds.shell.syntax import Command, Line, parse

_FOLDERS = ("cwd", "workdir", "working_dir", "working_directory", "directory")
_BESIDE = words("timeout timeout_ms timeout_seconds description explanation reason restart")
_WITH_ACTIONS = words("git npm pnpm yarn bun cargo go make uv poetry pip docker ruff dotnet mvn")
# What these do lies wholly in their arguments, so their name alone is no narrow choice.
_RUN_ANYTHING = re.compile(
    r"(.*/)?((ba|z|da|k)?sh|python[\d.]*|node|perl|ruby|php|sudo|doas|env|eval|exec|xargs|find|sed"
    r"|[gm]?awk|time|timeout|nohup|nice|command|source|\.|watch|docker (run|exec)|git config)"
)


class ShownCommand(NamedTuple):
    sign: str  # what joins it to the command before
    source: str
    effects: list[str]


class Shell(Kind):
    name = "shell"
    title = "The command"
    usual = ("command", "cmd", "commands", "script")
    reading = "The line only reads, inside the working folder."

    @cached_property
    def parts(self) -> list[str]:
        several = self.argument == "commands" and isinstance(self.value, list)
        given: Any = self.value if several else [self.value]
        return given if all(isinstance(each, str) for each in given) else []

    @cached_property
    def source(self) -> str:
        return "\n".join(self.parts)

    @cached_property
    def line(self) -> Line:
        return parse(self.source)

    @property
    def folder(self) -> str:
        return str(self.args.get(self.first(_FOLDERS)) or self.call.folder)

    @property
    def shown(self) -> set[str]:
        return {self.argument} if self.parts else set()

    @property
    def changes_shell(self) -> bool:
        return not self.call.stateless and changes_shell(self.line, self.call.folder)

    @cached_property
    def steps(self) -> list[ShownCommand]:
        return [
            ShownCommand(" ".join(each.before) if at else "", each.source, effects_of(each))
            for at, each in enumerate(self.line.commands)
        ]

    def fits(self) -> bool:
        return bool(self.source) and "path" not in self.args

    def check_reads(self) -> None:
        for name, value in self.args.items():
            if name in _FOLDERS and isinstance(value, str):
                if not stays_in(value, self.call.folder):
                    raise MayWrite(f"{value[:80]} is not known to be in the working folder")
            elif value and name != self.argument and name not in _BESIDE:
                raise MayWrite(f"its argument {name[:40]} may change what the line does")
        opened_by(self.line, self.call.folder)
        if len(self.parts) > 1:  # The tool may run them one by one, or join them with `;`.
            for text in (*self.parts, ";".join(self.parts)):
                opened_by(parse(text), self.call.folder)

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        if deleting := [step.source for step in self.steps if "deletes" in step.effects]:
            yield Caution("This line deletes or discards something.", deleting[0][:200])
        if self.source and not self.line.whole:
            yield Caution("The gate can't list this line’s commands.", "Read all of it.")

    def offers(self) -> Iterator[Offer]:
        yield Offer("this exact command", "")
        if self.line.obstacle or not self.text:
            return
        acting = [each for each in self.line.commands if effects_of(each) != ["reads"]]
        starts = list(dict.fromkeys(map(_start_of, acting)))
        if not (0 < len(starts) <= 3 and all(starts)):
            return
        others = [name for name in self.args if name != self.argument and name not in _BESIDE]
        if any(self.args[name] for name in others if not isinstance(self.args[name], str)):
            return
        fixed = "".join(f" && {in_cel(name)} == {literal(self.args[name])}" for name in others)
        # A later call must not bring an argument of its own, such as `env`.
        fixed += f" && args.all(k, k in {literal(sorted({*self.args, 'timeout', 'description'}))})"
        choices = [starts]
        if set(starts) < {"git add", "git commit"}:
            choices.append(["git add", "git commit"])
        for each in choices:
            test = f"{self.subject}.readsOrRuns({literal(each)}, {literal(self.call.folder)})"
            yield Offer(f"{listed(each)}, with any arguments", test + fixed)


def _start_of(command: Command) -> str:
    """The words that say what it does, such as `npm run lint`. Empty if none are narrow enough."""
    texts, length = command.texts, 1
    if texts[1:2] == ["-m"] or (texts[0] in _WITH_ACTIONS and texts[1:2] == ["run"]):
        length = 3
    elif texts[0] in _WITH_ACTIONS or (
        _RUN_ANYTHING.fullmatch(texts[0]) and "." in "".join(texts[1:2])[1:]
    ):
        length = 2
    chosen = texts[:length]
    risky = {"deletes", "installs", "network"}.intersection(effects_of(command))
    if risky or chosen[-1].startswith("-") or any(shlex.quote(each) != each for each in chosen):
        return ""
    tails = (" ".join(chosen[:2]), chosen[-1])
    return "" if any(map(_RUN_ANYTHING.fullmatch, tails)) else " ".join(chosen)
