"""A statement for a database."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gate.kinds.kind import Caution, Kind, MayWrite, Offer, listed, literal, words
from gate.kinds.sql.reading import check_reads, tokens_of
from gate.kinds.sql.statements import Statement, parse

_BESIDE = words(
    "params parameters args values database db db_name schema description explanation reason format"
)
_STARTS = re.compile(
    r"\s*(select\s[\s\S]{0,2000}?\bfrom\s|insert\s+into|update\s+\S+\s+set|delete\s+from|(drop|alter"
    r"|create|truncate)\s+(table|database|schema|index|view|user|role)|with\s+\w+\s+as\s*\()",
    re.IGNORECASE,
)
_CLAUSES = re.compile(
    r"""('[^']*'|"[^"]*"|`[^`]*`|[()]|\bbetween\s+(?:[\w.:?]+|'[^']*')\s+and\b)|(\s+(?=(?:and|or)\s))
    |(?<=;)\s*(?=\S)|\s+(?=(?:(?<!delete\s)from|where|set|values
    |group\s+by|order\s+by|having|limit|returning|union|select|(?:left|right|inner|full|cross)\s
    |(?<!left\s)(?<!right\s)(?<!inner\s)(?<!full\s)(?<!cross\s)(?<!outer\s)join)\b)""",
    re.IGNORECASE | re.VERBOSE,
)


def looks_like_sql(text: str) -> bool:
    return _STARTS.match(text) is not None


class Sql(Kind):
    name = "sql"
    title = "The statement"
    usual = ("sql", "query", "statement")
    reading = "The statement only reads."

    @cached_property
    def statements(self) -> list[Statement]:
        return parse(self.text)

    @property
    def verbs(self) -> list[str]:
        return list(dict.fromkeys(verb for each in self.statements for verb in each.verbs))

    @property
    def changes(self) -> list[str]:
        return list(dict.fromkeys(verb for each in self.statements for verb in each.changes))

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys(table for each in self.statements for table in each.tables))

    @property
    def table_groups(self) -> list[tuple[str, list[str]]]:
        """With a label each. A table that is changed comes first."""
        targets = {table for each in self.statements for table in each.targets}
        changed = [table for table in self.tables if table in targets]
        others = [table for table in self.tables if table not in targets]
        groups = [("Changes", changed), ("Also uses" if changed else "Uses", others)]
        return [(label, tables) for label, tables in groups if tables]

    @property
    def shown(self) -> set[str]:
        return {self.argument} if self.text else set()

    @property
    def formatted(self) -> str:
        """A clause to a line. Only spaces change: sqlglot's own output rewrites what it reads."""
        if not self.statements or re.search(r"\n|--|/\*|[\\$#\[]", self.text.strip()):
            return self.text
        depth = 0

        def broken(found: re.Match[str]) -> str:
            nonlocal depth
            depth += (found[1] == "(") - (found[1] == ")")
            return found[1] or "\n" + "  " * min(depth + bool(found[2]), 8)

        return _CLAUSES.sub(broken, self.text)

    def fits(self) -> bool:
        return bool(self.text) and (self.argument == "sql" or looks_like_sql(self.text))

    def check_reads(self) -> None:
        for name, value in self.args.items():
            texts = value and isinstance(value, str | list | dict)
            if texts and name != self.argument and name not in _BESIDE:
                raise MayWrite(f"its argument {name[:40]} may change what the statement does")
            if name in ("database", "db", "db_name") and re.search(r"[/\\:~=]", str(value)):
                raise MayWrite(f"its argument {name} may name any file or server")
        check_reads(self.text)

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        if self.text and not self.statements:
            yield Caution("The gate can't read this statement.", "Read all of it.")
        for verb in dict.fromkeys(verb for each in self.statements for verb in each.unbounded):
            yield Caution(f"This {verb} has no WHERE that picks rows.", "It affects every row.")
        if hidden := [verb for each in self.statements if each.is_query for verb in each.changes]:
            yield Caution("This looks like a query, but is not only one.", f"It has {hidden[0]}.")
        elif self.changes and re.match(r"\s*(with|select|explain)\b", self.text, re.IGNORECASE):
            yield Caution(
                "This starts like a query, but changes data.", f"It has {self.changes[0]}."
            )
        if gone := [verb for verb in self.changes if verb in ("DROP", "TRUNCATE")]:
            yield Caution(f"{gone[0]} removes data for good.", listed(self.tables[:5]))

    def offers(self) -> Iterator[Offer]:
        yield Offer("this exact statement", "")
        if self.verbs in (["INSERT"], ["UPDATE"]) and 0 < len(self.tables) <= 3:
            yield Offer(
                f"{self.verbs[0]} on {listed(self.tables)}",
                f"{self.subject}.verbs() == {literal(self.verbs)} && "
                f"{self.subject}.tables().all(t, t in {literal(self.tables)})",
            )


def understood(text: str) -> list[Statement]:
    """For a rule, which must not go by a reading that a database may not share."""
    statements = parse(text)
    if not statements or not tokens_of(text):
        raise MayWrite("it does not parse as SQL")
    return statements
