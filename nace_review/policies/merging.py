"""Joins a draft with what a colleague made live meanwhile."""

from __future__ import annotations

from typing import Any


def merged(base: Any, mine: Any, theirs: Any) -> Any:
    """Both sets of changes to `base`, in the shape of `keys.written`.

    Where both changed one setting, the draft's value stands. Where both changed one rule, both
    versions do. The editor shows the result against the live policy before it can be applied.
    """
    if mine in (base, theirs):
        return theirs
    if all(isinstance(each, dict) for each in (base, mine, theirs)):
        values = {k: merged(base.get(k), mine.get(k), theirs.get(k)) for k in mine | theirs}
        return {k: v for k, v in values.items() if v is not None or (k in mine and k in theirs)}
    if all(isinstance(each, list) for each in (base, mine, theirs)):
        kept = [item for item in mine if item in theirs or item not in base]
        return kept + [item for item in theirs if item not in base and item not in mine]
    return mine
