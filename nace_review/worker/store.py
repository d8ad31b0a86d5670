"""LangGraph's Postgres store. It is one for all agents, as on a LangGraph server."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from langgraph.store.base import GetOp, Item, ListNamespacesOp, MatchCondition, Op, PutOp, SearchOp
from langgraph.store.postgres import PostgresStore

from nace_review import db
from nace_review.runs import leases
from nace_review.runs.leases import Lease

_OPS = {kind.__name__: kind for kind in (GetOp, SearchOp, PutOp, ListNamespacesOp)}


class _Tables(PostgresStore):
    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return db.cursor(binary=True)


_tables = _Tables(None)  # type: ignore[arg-type]


def apply(lease: Lease, ops: list[tuple[str, dict[str, Any]]]) -> list[Any]:
    """Each is the name of an operation's class, and its fields. A stopped run can't use it."""
    with leases.holding(lease):
        return list(map(_as_json, _tables.batch([_read(*op) for op in ops])))


def _read(kind: str, fields: dict[str, Any]) -> Op:
    for name in {"namespace", "namespace_prefix"} & fields.keys():
        fields[name] = tuple(fields[name])
    if conditions := fields.get("match_conditions"):
        fields["match_conditions"] = tuple(MatchCondition(how, tuple(at)) for how, at in conditions)
    # Numbers are checked here, since the store writes some of them into its SQL.
    for name in {"limit", "offset", "max_depth"} & {k for k, v in fields.items() if v is not None}:
        fields[name] = int(fields[name])
    op: Op = _OPS[kind](**fields)
    return op


def _as_json(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_as_json, result))
    return result.dict() if isinstance(result, Item) else result
