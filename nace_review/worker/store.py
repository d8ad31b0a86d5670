"""LangGraph's Postgres store, for graphs that keep memories across threads."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from langgraph.store.base import BaseStore, Op, Result
from langgraph.store.postgres import PostgresStore

from gate.core.modes import Mode, finish
from nace_review import db
from nace_review.runs import leases
from nace_review.runs.writer import Writer


class _Tables(PostgresStore):
    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return db.cursor(binary=True)


_tables = _Tables(None)  # type: ignore[arg-type]


class Store(BaseStore):
    """One store for all agents, as on a LangGraph server. A run that has stopped can't use it."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return finish(self._writer.do(Mode.BLOCKING, self._apply, list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._writer.do(Mode.ASYNC, self._apply, list(ops))

    def _apply(self, ops: list[Op]) -> list[Result]:
        with leases.holding(self._writer.lease):
            return _tables.batch(ops)
