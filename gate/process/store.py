"""The store that a run's graph gets, for memories that last across threads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, cast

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
    TTLConfig,
)
from pydantic import BaseModel

from gate.core.modes import Mode, finish
from gate.process.connection import WorkerChannel
from gate.process.embedding import index_of
from gate.process.source import ProjectSource


class Store(BaseStore):
    supports_ttl = True

    def __init__(self, worker: WorkerChannel, project: ProjectSource | None) -> None:
        self.worker, self._index = worker, project and index_of(project)
        if project and project.store.ttl:
            self.ttl_config = cast(TTLConfig, project.store.ttl.model_dump())

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return finish(self._apply(Mode.BLOCKING, list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._apply(Mode.ASYNC, list(ops))

    async def _apply(self, mode: Mode, ops: list[Op]) -> list[Result]:
        try:
            ops = list(map(_as_json, ops))
        except TypeError as error:
            raise self.worker.cannot_store(error) from error
        index = self._index
        sent = [
            (type(op).__name__, op._asdict(), index and await index.embed(mode, op)) for op in ops
        ]
        return list(map(_result, ops, await self.worker.ask(mode, "use_store", ops=sent)))


def _as_json(op: Op) -> Op:
    """As LangGraph's Postgres store would write it, a date or a dataclass included.

    That uses orjson, which a project may lack. ormsgpack comes with LangGraph, and does the same.
    """
    if isinstance(op, PutOp) and op.value is not None:
        value = dict(op.value) if isinstance(op.value, Mapping | BaseModel) else op.value
        return op._replace(value=ormsgpack.unpackb(ormsgpack.packb(value)))
    return op


def _result(op: Op, found: Any) -> Result:
    if isinstance(op, GetOp):
        return found and Item(**found)
    if isinstance(op, SearchOp):
        return [SearchItem(**each) for each in found]
    return list(map(tuple, found)) if isinstance(op, ListNamespacesOp) else None
