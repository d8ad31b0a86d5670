"""What every kind of tool has in common."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from gate.core.call import Call
from gate.core.messages import Message


class Offer(NamedTuple):
    """A narrow standing approval, within one tool."""

    words: str
    when: str  # CEL. Empty stands for the same arguments.


class Caution(NamedTuple):
    title: str
    detail: str


class MayWrite(Exception):
    """Why a call is not known only to read, as a clause: "it sets a variable"."""


class Kind:
    """One call, understood as a kind. A subclass overrides what applies to it."""

    name: ClassVar[str]
    title: ClassVar[str] = ""  # of its part of a card
    usual: ClassVar[tuple[str, ...]] = ()  # the names that its main argument goes by
    reading: ClassVar[str] = ""  # the reason given for allowing a read, if it has any reads

    def __init__(self, call: Call, argument: str = "") -> None:
        self.call, self.args = call, call.args
        self.argument = argument or self.first(self.usual)
        self.value = self.args.get(self.argument)
        self.text = self.value if isinstance(self.value, str) else ""

    def first(self, names: Iterable[str]) -> str:
        """The first of these arguments that the call gives."""
        return next((name for name in names if self.args.get(name) is not None), "")

    def fits(self) -> bool:
        """Whether the arguments look like this kind's. That shapes a card, and allows nothing."""
        return False

    def check_reads(self) -> None:
        """Raises MayWrite, unless the call is known only to read."""
        raise MayWrite

    @property
    def authored(self) -> dict[str, Any]:
        """The arguments, less what the tool makes the model copy from an earlier output."""
        return self.args

    def look(self, messages: Sequence[Message]) -> dict[str, Any]:
        """What the card needs from the conversation, as JSON. It comes back as `seen`."""
        return {}

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        return iter(())

    def offers(self) -> Iterator[Offer]:
        """The narrowest first."""
        yield Offer("this exact call", "")

    @property
    def shown(self) -> set[str]:
        """The arguments that this kind's part of a card shows in full."""
        return {self.argument}

    @property
    def subject(self) -> str:
        """The main argument, as CEL spells it."""
        return in_cel(self.argument)


def in_cel(argument: str) -> str:
    plain = argument.isascii() and argument.isidentifier() and argument not in _CEL_WORDS
    return f"args.{argument}" if plain else f"args[{literal(argument)}]"


def literal(value: Any) -> str:
    """A text or a list of texts in CEL, which reads JSON's escapes."""
    return json.dumps(value, ensure_ascii=False)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


_CEL_WORDS = words("in true false null")
