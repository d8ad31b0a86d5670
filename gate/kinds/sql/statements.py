"""SQL as sqlglot reads it, in the first dialect that can."""

from __future__ import annotations

import logging
import re
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from gate.core.threads import setting

MAX_LENGTH = 20_000
_DIALECTS = ("postgres", "sqlite", "mysql", "tsql", "snowflake", "bigquery")
_EXPLAIN = re.compile(
    r"\s*explain\s+(query\s+plan\s|(analy[sz]e\s+|verbose\s+|format\s*=\s*\w+\s+)+"
    r"|\((\s*(analy[sz]e|verbose|costs|buffers|timing|summary|format)\b[\w ]*,?)+\))?",
    re.IGNORECASE,
)
_CHANGES = {
    **{name: name.upper() for name in ("insert", "update", "delete", "merge", "drop", "alter")},
    **{name: name.upper() for name in ("create", "copy", "grant", "revoke")},
    "truncatetable": "TRUNCATE",
    "into": "SELECT INTO",
    "lock": "LOCK",
}

# sqlglot logs the text of a statement that it only half understands, and that may hold a secret.
_quiet = ContextVar("quiet", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _quiet.get())


@dataclass
class Statement:
    tree: Any
    dialect: str

    @cached_property
    def nodes(self) -> list[Any]:
        return list(self.tree.walk())

    @property
    def is_query(self) -> bool:
        return self.tree.key in ("select", "union", "intersect", "except", "subquery", "values")

    @cached_property
    def changes(self) -> list[str]:
        """The verbs that change or lock something, wherever in it they stand."""
        found = [_CHANGES[node.key] for node in self.nodes if node.key in _CHANGES]
        upserts = (n for n in self.nodes if n.key == "onconflict" and n.args.get("expressions"))
        found += ["UPDATE" for _ in upserts]
        if str(self.tree.args.get("alternative")).upper() == "REPLACE":
            found.append("REPLACE")
        return list(dict.fromkeys(found))

    @property
    def verbs(self) -> list[str]:
        if self.changes or self.is_query:
            return self.changes or ["SELECT"]
        return [(self.tree.name if self.tree.key == "command" else self.tree.key).upper()]

    @property
    def tables(self) -> list[str]:
        """In lower case, with the schema if it is given. A name that WITH makes is left out."""
        tables = (node for node in self.nodes if node.key == "table" and node.name)
        names = (".".join(p.name for p in each.parts) for each in tables if not _is_cte(each))
        return list(dict.fromkeys(name.lower() for name in names))

    @property
    def targets(self) -> list[str]:
        """The tables that it is sure to change, as opposed to those that it may only read."""
        writes = (n for n in self.nodes if n.key in ("insert", "update", "delete", "merge"))
        # With a join, or a list of tables after DELETE, any of them may be the one.
        places = (n.this for n in writes if n.this and not n.args.get("tables"))
        tables = (each.this if each.key == "schema" else each for each in places)
        plain = (each for each in tables if each.key == "table" and not each.args.get("joins"))
        return [".".join(part.name for part in each.parts).lower() for each in plain]

    @property
    def unbounded(self) -> list[str]:
        """Its DELETEs and UPDATEs that have no WHERE, or one that names no column."""
        return [
            node.key.upper()
            for node in self.nodes
            if node.key in ("delete", "update")
            and not (node.parent and node.parent.key == "when")
            and not any(n.key == "column" for n in _below(node.args.get("where")))
        ]


def _below(node: Any) -> Any:
    return node.walk() if node else ()


def _is_cte(table: Any) -> bool:
    """The target of a write is a table, and so is a name that is used before WITH gives it."""
    if table.db or table.parent.key not in ("from", "join"):
        return False
    node, within = table, None
    while node := node.parent:
        if node.key == "cte":
            within = node
        if clause := node.args.get("with_"):
            for cte in clause.expressions:
                if cte is within and not clause.args.get("recursive"):
                    break
                if cte.alias == table.name:
                    return True
    return False


def without_explain(text: str) -> str:
    """EXPLAIN ANALYZE runs its statement, so any EXPLAIN counts as the statement itself."""
    return text[found.end() :] if (found := _EXPLAIN.match(text)) else text


def parse(text: str) -> list[Statement]:
    """Empty if it does not parse."""
    return _parse(text) if len(text) <= MAX_LENGTH else []


@lru_cache(maxsize=64)
def _parse(text: str) -> list[Statement]:
    import sqlglot  # large, and most agents have no SQL

    with setting(_quiet, True):
        for dialect in _DIALECTS["`" in text :]:
            try:
                # Backtracking takes exponential time on some input, such as JOINs with no ON.
                trees = sqlglot.parse(without_explain(text), dialect, max_nodes=len(text) + 500)
            except Exception:  # also RecursionError, and slips of its own on odd input
                continue
            return [Statement(each, dialect) for each in trees if each and each.key != "semicolon"]
        return []
