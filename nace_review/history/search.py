"""Finds calls, newest first, with their secrets masked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from nace_review.accounts.actor import Actor
from nace_review.history.filters import Filters
from nace_review.history.masking import Concealer
from nace_review.runs.access import visible_calls
from nace_review.runs.models import Call


@dataclass(frozen=True)
class Page:
    calls: list[Call]  # masked in place
    next: UUID | None  # the `before` of the next page


def page(actor: Actor, filters: Filters, before: UUID | None = None, size: int = 50) -> Page:
    calls = list(islice(find(actor, filters, before, batch=size + 1), size + 1))
    return Page(calls[:size], calls[size - 1].id if len(calls) > size else None)


def find(
    actor: Actor, filters: Filters, before: UUID | None = None, batch: int = 500
) -> Iterator[Call]:
    """Every match that the actor may see. It holds one batch at a time, and no transaction."""
    concealer = Concealer()
    calls = visible_calls(actor).filter(filters.exact()).defer("outcome", "result")
    for word in filters.q.split():
        calls = calls.filter(search__icontains=word)
    while found := list((calls.filter(id__lt=before) if before else calls).order_by("-id")[:batch]):
        concealer.calls(found)
        yield from found
        before = found[-1].id
