"""LangGraph's Postgres store. It is one for all agents, as on a LangGraph server."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from django.db import transaction
from langgraph.store.base import GetOp, Item, ListNamespacesOp, MatchCondition, Op, PutOp, SearchOp
from langgraph.store.postgres import PostgresStore

from nace_review import db
from nace_review.runs import leases
from nace_review.runs.leases import Lease
from nace_review.worker import ranking
from nace_review.worker.ranking import Embedded

Sent = tuple[str, dict[str, Any], Embedded | None]  # the name of an operation's class, its fields
_OPS = {kind.__name__: kind for kind in (GetOp, SearchOp, PutOp, ListNamespacesOp)}
_BOX = "__nace_value__"


class _Tables(PostgresStore):
    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return db.cursor(binary=True)


_tables = _Tables(None, ttl={"omit_expired": True})  # type: ignore[arg-type]


def apply(lease: Lease, ops: list[Sent]) -> list[Any]:
    """For a run, which can't use it once it is stopped."""
    with leases.holding(lease):
        return batch([(_read(kind, fields), embedded) for kind, fields, embedded in ops])


@transaction.atomic(savepoint=False)
def batch(ops: Sequence[tuple[Op, Embedded | None]]) -> list[Any]:
    """As in LangGraph's own, reads see the store as it was before the batch's writes."""
    ranked = {n: _rank(op, by) for n, (op, by) in enumerate(ops) if isinstance(op, SearchOp) and by}
    rest = iter(_tables.batch([_boxed(op) for n, (op, _) in enumerate(ops) if n not in ranked]))
    for op, embedded in ops:
        if isinstance(op, PutOp):
            ranking.note(op, embedded)
    return [ranked[n] if n in ranked else _as_json(next(rest)) for n in range(len(ops))]


def _rank(op: SearchOp, query: Embedded) -> list[dict[str, Any]]:
    every = op._replace(limit=2**31, offset=0, refresh_ttl=False)
    ((matching, params),), _ = _tables._prepare_batch_search_queries([(0, every)])
    best = ranking.nearest(matching, params, query, op.offset + op.limit)[op.offset :]
    items = _tables.batch([GetOp(tuple(at.split(".")), key, op.refresh_ttl) for at, key, _ in best])
    pairs = zip(items, best, strict=True)
    return [_as_json(item) | {"score": score} for item, (*_, score) in pairs if item]


def sweep() -> None:
    """Deletes the items that have expired. Reads leave them out meanwhile."""
    _tables.sweep_ttl()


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


def _boxed(op: Op) -> Op:
    """The tables take only objects, but projects rely on the store in memory taking any value."""
    if isinstance(op, PutOp) and not isinstance(op.value, dict | None):
        return op._replace(value={_BOX: op.value})
    return op


def _as_json(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_as_json, result))
    if not isinstance(result, Item):
        return result
    return result.dict() | {"value": result.value.get(_BOX, result.value)}
