"""The store that a run's graph gets, for memories that last across threads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import ormsgpack
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from gate.core.modes import Mode, finish
from gate.process.connection import Worker


class Store(BaseStore):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return finish(self._apply(Mode.BLOCKING, list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._apply(Mode.ASYNC, list(ops))

    async def _apply(self, mode: Mode, ops: list[Op]) -> list[Result]:
        try:
            sent = [(type(op).__name__, _as_json(op)._asdict()) for op in ops]
        except TypeError as error:
            raise self._worker.cannot_store(error) from error
        return list(map(_result, ops, await self._worker.ask(mode, "use_store", ops=sent)))


def _as_json(op: Op) -> Op:
    """As LangGraph's Postgres store would write it, a date or a dataclass included.

    That uses orjson, which a project may lack. ormsgpack comes with LangGraph, and does the same.
    """
    if isinstance(op, PutOp) and op.value is not None:
        return op._replace(value=ormsgpack.unpackb(ormsgpack.packb(dict(op.value))))
    return op


def _result(op: Op, found: Any) -> Result:
    if isinstance(op, GetOp):
        return found and Item(**found)
    if isinstance(op, SearchOp):
        return [SearchItem(**each) for each in found]
    return list(map(tuple, found)) if isinstance(op, ListNamespacesOp) else None
