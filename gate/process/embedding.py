"""Embeds what the store is to keep or look for, as `store.index` in langgraph.json says."""

from __future__ import annotations

import asyncio
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import Op, PutOp, SearchOp, ensure_embeddings, get_text_at_path

from gate.core.modes import Mode
from gate.errors import LoadError
from gate.process.loading.importing import import_target
from gate.process.source import IndexSource, ProjectSource


class Index:
    def __init__(self, project: ProjectSource, index: IndexSource) -> None:
        self._project, self._index = project, index

    @cached_property
    def _model(self) -> Embeddings:
        """Made on first use, so that an agent that stores nothing needs no key."""
        named: Any = self._index.embed
        if named.rpartition(":")[0].endswith(".py"):
            named = import_target(self._project.model_copy(update={"target": named})).value
        return ensure_embeddings(named)

    def _texts(self, op: Op) -> list[str]:
        if isinstance(op, SearchOp):
            return [op.query] if op.query else []
        if not isinstance(op, PutOp) or op.value is None or op.index is False:
            return []
        paths = self._index.fields or ["$"] if op.index is None else op.index
        return [text for path in paths for text in get_text_at_path(op.value, path)]

    async def embed(self, mode: Mode, op: Op) -> dict[str, Any] | None:
        """The fields of the worker's `Embedded`, if the operation has any text."""
        if not (texts := self._texts(op)):
            return None
        is_query = isinstance(op, SearchOp)
        if mode is Mode.ASYNC:
            vectors = await self._aembed(texts, is_query)
        elif hasattr(model := self._model, "afunc"):  # it has no blocking form
            with ThreadPoolExecutor(1) as apart:
                vectors = apart.submit(asyncio.run, self._aembed(texts, is_query)).result()
        else:
            vectors = [model.embed_query(texts[0])] if is_query else model.embed_documents(texts)
        dims = self._index.dims or len(vectors[0])
        if wrong := [len(each) for each in vectors if len(each) != dims]:
            raise LoadError(f"store.index has {dims} dims, but its model gave {wrong[0]}.")
        packed = [array("f", each).tobytes() for each in vectors]
        return {"model": f"{self._index.embed} {dims}", "vectors": packed}

    async def _aembed(self, texts: list[str], is_query: bool) -> Sequence[Sequence[float]]:
        model = await asyncio.to_thread(lambda: self._model)
        if is_query:
            return [await model.aembed_query(texts[0])]
        return await model.aembed_documents(texts)


@cache
def index_of(project: ProjectSource) -> Index | None:
    return Index(project, project.store.index) if project.store.index else None
