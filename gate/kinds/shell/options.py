"""Splits a program's arguments by the list of flags that it may be given."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gate.kinds.kind import MayWrite
from gate.kinds.shell.syntax import Word

_NUMBER = re.compile(r"-\d+")


@dataclass
class Given:
    flags: dict[str, list[str]] = field(default_factory=dict)  # with their values
    operands: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)  # the values that name one
    mixed: bool = False  # a flag follows an operand, and only some programs take it for a flag

    def has(self, *flags: str) -> bool:
        return not self.flags.keys().isdisjoint(flags)


class Options:
    """`-ab --all` take no value, `-n=` takes one, `-f<` takes a file, `--color?` may have one
    attached, and `-NUM` is any number.

    A `harmless` program has no flag at all that writes or runs something. Any other must not be
    given a pattern such as `*.py`, since a file may be called `-i.py`. One with `own_rules` for
    a word such as `-Lo` is given a flag that takes a value only as a word by itself.
    """

    def __init__(
        self, listing: str = "", *, harmless: bool = False, own_rules: bool = False
    ) -> None:
        self.harmless, self._own_rules = harmless, own_rules
        self._takes: dict[str, str] = {}
        for entry in listing.split():
            name = entry.rstrip("=<?")
            whole = name.startswith("--") or name == "-NUM"
            names = [name] if whole else [f"-{letter}" for letter in name[1:]]
            self._takes |= dict.fromkeys(names, entry[len(name) :])

    @property
    def flags(self) -> frozenset[str]:
        return frozenset(self._takes)

    def split(self, program: str, arguments: Sequence[Word]) -> Given:
        given, rest, ended = Given(), list(reversed(arguments)), False
        while rest:
            word = rest.pop()
            if word.text == "--" and not ended:
                ended = True
            elif ended or word.text == "-" or not word.text.startswith("-"):
                self._no_flag(program, word, ended)
                given.operands.append(word)
            elif not (_NUMBER.fullmatch(word.text) and "-NUM" in self._takes):
                self._flags(program, word, rest, given)
                given.mixed = bool(given.operands)
        return given

    def _flags(self, program: str, word: Word, rest: list[Word], given: Given) -> None:
        text = word.text
        while text:
            if word.text.startswith("--"):
                flag, equals, value = text.partition("=")
                attached = bool(equals)
            else:
                flag, value = text[:2], text[2:]
                attached = bool(value)
            takes = self._takes.get(flag)
            if takes is None or (not takes and attached and flag.startswith("--")):
                raise MayWrite(f"the flag {flag[:40]} of {program} is not known to be harmless")
            values = given.flags.setdefault(flag, [])
            if not takes:
                text = f"-{value}" if value else ""
                continue
            if self._own_rules and word.text != flag and not flag.startswith("--"):
                raise MayWrite(f"{program} has its own way to read {word.text[:40]}")
            taken = Word(value, word.pattern)
            if not attached and takes != "?" and rest:
                taken = rest.pop()
                if taken.pattern and not self.harmless:
                    raise MayWrite(f"a pattern stands for the value of {flag}")
                if not _NUMBER.fullmatch(taken.text):
                    self._no_flag(program, taken, False)
            values.append(taken.text)
            if takes == "<" or (taken.pattern and not attached):
                given.files.append(taken)
            return

    def _no_flag(self, program: str, word: Word, ended: bool) -> None:
        if self.harmless or word.text == "-":
            return
        if word.text.startswith("-") or (word.pattern and not ended and word.text[0] in "*?[{"):
            raise MayWrite(f"{program} could take {word.text[:40]} for a flag")
