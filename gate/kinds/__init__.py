"""What a shell command, a statement, an edit or a click does.

To add a kind, subclass `Kind` in a module of its own and list it here. Its part of the card is
`templates/parts/kinds/NAME.html`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import Protocol

from gate.core.call import Call
from gate.kinds.browser import Browser
from gate.kinds.files import FileEdit, FileRead, FileWrite
from gate.kinds.harmless import Lookup, Planning
from gate.kinds.http import Http
from gate.kinds.kind import Kind, MayWrite, Offer
from gate.kinds.message import Mail
from gate.kinds.shell import Shell
from gate.kinds.sql import Sql

KINDS: dict[str, type[Kind]] = {
    each.name: each
    for each in (Browser, FileEdit, FileWrite, Sql, Shell, Http, Mail, FileRead, Lookup, Planning)
}
MAX_OFFERS = 3
MAX_CONDITION = 2000


class Declaring(Protocol):
    """A policy."""

    @property
    def kinds(self) -> Mapping[str, str]: ...


def declared(tool: str, policy: Declaring) -> tuple[str, str]:
    """The kind that the policy gives a tool, and the argument that it names, if it does."""
    if tool in policy.kinds:
        return policy.kinds[tool], ""
    for key, name in policy.kinds.items():
        owner, _, argument = key.rpartition(".")
        if owner and fnmatchcase(tool, owner):
            return name, argument
    return next((name for key, name in policy.kinds.items() if fnmatchcase(tool, key)), ""), ""


def known_kind(call: Call, policy: Declaring) -> Kind | None:
    """By the policy, or else by what the tool was recognised as."""
    name, argument = declared(call.name, policy)
    if not (kind := KINDS.get(name or call.kind)):
        return None
    found = kind(call, argument)
    texts = [name for name, value in call.args.items() if isinstance(value, str)]
    return kind(call, texts[0]) if not found.argument and len(texts) == 1 else found


def kind_of(call: Call, policy: Declaring) -> Kind | None:
    """For a card: failing `known_kind`, the kind that the arguments look like."""
    guesses = (kind(call) for kind in KINDS.values())
    return known_kind(call, policy) or next((each for each in guesses if each.fits()), None)


def only_reads(call: Call, policy: Declaring) -> tuple[bool, str]:
    """Whether its kind shows that the call only reads, and a sentence on why or why not."""
    kind = known_kind(call, policy)
    if kind is None or not kind.reading:
        return False, ""
    try:
        kind.check_reads()
        if call.doubt:
            raise MayWrite(call.doubt)
    except MayWrite as why:
        return False, f"It may do more than read: {why}." if why.args else ""
    return True, kind.reading


def authored(call: Call, policy: Declaring) -> Call:
    """For tracing origins: an edit's old text and an element's reference plant nothing."""
    kind = known_kind(call, policy)
    return replace(call, args=kind.authored) if kind else call


def offers(call: Call, policy: Declaring) -> list[Offer]:
    """Up to three standing approvals, each as plain words and a condition, the narrowest first.

    An empty condition stands for the same arguments. Any other is for calls with no warning: see
    `Kind.cautions`.
    """
    from gate.core.conditions import holds  # which imports this package's functions

    found = (kind_of(call, policy) or Kind(call)).offers()
    fitting = (
        each
        for each in found
        if not each.when or (len(each.when) <= MAX_CONDITION and holds(each.when, call))
    )
    return list(islice(fitting, MAX_OFFERS))
