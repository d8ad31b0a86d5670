"""The same understanding, for a rule's condition. One that can't tell raises, and fails closed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from gate.kinds import paths
from gate.kinds.http import host_of
from gate.kinds.kind import MayWrite
from gate.kinds.message import addresses_in, domain_of
from gate.kinds.shell.reading import opened_by, starts_with
from gate.kinds.shell.syntax import parse
from gate.kinds.sql import understood


class Function(NamedTuple):
    usage: str
    takes: tuple[str, ...]  # the types that it is called on, then the type of each argument
    gives: str
    run: Callable[..., Any]


def _runs_only(text: str, starts: list[str]) -> bool:
    line = parse(text)
    plain = line.commands and not line.obstacle and not any(c.inputs for c in line.commands)
    return bool(plain) and all(starts_with(command, starts) for command in line.commands)


def _reads_or_runs(text: str, starts: list[str], folder: str) -> bool:
    try:
        opened_by(parse(text), folder, besides=starts)
    except MayWrite:
        return False
    return True


def _commands(text: str) -> list[str]:
    line = parse(text)
    if line.obstacle or not line.commands:
        raise MayWrite(line.obstacle or "it has no command")
    return [" ".join(command.texts) for command in line.commands]


def _verbs(text: str) -> list[str]:
    return list(dict.fromkeys(verb for each in understood(text) for verb in each.verbs))


def _tables(text: str) -> list[str]:
    statements = understood(text)
    if not all(each.is_query or each.changes for each in statements):
        raise MayWrite("its tables are not known")
    return list(dict.fromkeys(table for each in statements for table in each.tables))


FUNCTIONS = {
    "inside": Function("path.inside(folder)", ("text", "text"), "bool", paths.inside),
    "runsOnly": Function("line.runsOnly(list)", ("text", "texts"), "bool", _runs_only),
    "readsOrRuns": Function(
        "line.readsOrRuns(list, folder)", ("text", "texts", "text"), "bool", _reads_or_runs
    ),
    "commands": Function("line.commands()", ("text",), "texts", _commands),
    "verbs": Function("sql.verbs()", ("text",), "texts", _verbs),
    "tables": Function("sql.tables()", ("text",), "texts", _tables),
    "host": Function("link.host()", ("text",), "text", host_of),
    "domain": Function("address.domain()", ("text",), "text", domain_of),
    "addresses": Function("recipients.addresses()", ("text texts",), "texts", addresses_in),
}
