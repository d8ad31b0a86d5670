"""Semantic search of the store. It compares every candidate, and so needs no Postgres extension."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from langgraph.store.base import PutOp
from pydantic import BaseModel, Field

from nace_review import db

_FORGET = "DELETE FROM store_embedding WHERE prefix = %s AND key = %s"
_KEEP = "INSERT INTO store_embedding (prefix, key, model, vectors) VALUES (%s, %s, %s, %s)"
_CANDIDATES = """
SELECT s.prefix, s.key, e.vectors FROM ({matching}) s
LEFT JOIN store_embedding e ON e.prefix = s.prefix AND e.key = s.key AND e.model = %s
ORDER BY s.updated_at DESC
"""


class Embedded(BaseModel):
    """An item's texts, or a query. Only vectors of one model can be compared."""

    model: str
    vectors: list[bytes] = Field(min_length=1)  # each is packed 32-bit floats


def note(put: PutOp, embedded: Embedded | None) -> None:
    """After the item is written, and in that transaction."""
    item = [".".join(put.namespace), put.key]
    db.query(_FORGET, item)
    if embedded and put.value is not None:
        db.query(_KEEP, [*item, embedded.model, b"".join(embedded.vectors)])


def nearest(
    matching: str, params: Sequence[Any], query: Embedded, count: int
) -> list[tuple[str, str, float | None]]:
    """The prefix, key and score of the best that `matching` selects. Any without one come last."""
    sought = np.frombuffer(query.vectors[0], np.float32)

    def scored() -> Iterator[tuple[str, str, float | None]]:
        sql: Any = _CANDIDATES.format(matching=matching)
        with db.cursor(binary=True) as cursor:
            rows: Any = cursor.stream(sql, [*params, query.model])
            with closing(rows):
                yield from ((x["prefix"], x["key"], _score(x["vectors"], sought)) for x in rows)

    return heapq.nlargest(count, scored(), key=lambda each: -2 if each[2] is None else each[2])


def _score(packed: bytes | None, sought: Any) -> float | None:
    """The cosine of the item's nearest text."""
    if not packed or len(packed) % sought.nbytes:
        return None
    vectors = np.frombuffer(packed, np.float32).reshape(-1, len(sought))
    with np.errstate(all="ignore"):
        cosines = vectors @ sought / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(sought))
    return float(np.nan_to_num(cosines, posinf=0, neginf=0).max())
