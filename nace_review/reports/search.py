"""Finds calls, newest first, with their secrets masked.

The listings only propose calls. The ledger and `visible_to` decide which are shown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import UUID

from django.contrib.postgres.search import SearchQuery, SearchVectorField
from django.db.models import BinaryField, F, Func, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from gate.core.ledger import Status
from gate.core.text import storable
from gate.core.values import as_text
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Call
from nace_review.reports import listing
from nace_review.reports.filters import Filters
from nace_review.reports.models import Listing, Stage
from nace_review.runs.access import RunScope

SHORTEST_PREFIX = 3  # a shorter word must be found whole
PROBES = (100, 600)  # listings read for each call that is wanted, before the indexes are tried
_AS_IN_FILTERS: dict[str, Any] = {
    "risk": F("judgement__risk"),
    "decided_by": F("decision__reviewer"),
    "settled_at": Coalesce("decided_at", "created_at"),
}
_WORDS = re.sub(r"\bc\.", "ledger_call.", listing.SQL.words)  # by the ORM's name for the table
_LAST = UUID(int=2**128 - 1)


@dataclass(frozen=True)
class ResultPage:
    calls: list[Call]  # masked in place
    next: UUID | None  # the `before` of the next page


def page(actor: Actor, filters: Filters, before: UUID | None = None, size: int = 50) -> ResultPage:
    calls = list(islice(find(actor, filters, before, batch=size + 1), size + 1))
    return ResultPage(calls[:size], calls[size - 1].id if len(calls) > size else None)


def find(
    actor: Actor, filters: Filters, before: UUID | None = None, batch: int = 500
) -> Iterator[Call]:
    """Every match that the actor may see. It holds one batch at a time, and no transaction."""
    search = Search(actor, filters)
    for ids in search.batches(batch, before):
        calls = list(
            search.calls.filter(id__in=ids)
            .select_related("decision", "judgement")
            .defer("search")
            .order_by("-id")
        )
        masked = conceal(calls)
        for call in calls:
            words = (call.name, call.args, call.reason, call.message)
            if call.id not in masked or search.shows_words(*words):
                yield call


class Search:
    def __init__(self, actor: Actor, filters: Filters) -> None:
        self.filters, self.words = filters, _words_of(filters.q)
        self.calls = Call.objects.visible_to(actor).alias(**_AS_IN_FILTERS).filter(filters.exact())
        scope = RunScope.of(actor).q("starter")
        # An agent and a tool each have an index in order, which finds even a retired one at once.
        alone = filters in (Filters(agent=filters.agent), Filters(tool=filters.tool))
        self.in_order = alone and not scope
        self.has_words = Q(words=_all_of(self.words, filters.q)) if self.words else Q()
        self.listed = Listing.objects.filter(scope, filters.fixed(), self.has_words)
        self.everything = not (scope or filters.fixed() or filters.changing() or self.words)

    def batches(self, size: int, before: UUID | None = None) -> Iterator[list[UUID]]:
        """The ids of likely matches, newest first."""
        while ids := self._ids(before or _LAST, size):
            yield ids
            if len(ids) < size:
                return
            before = ids[-1]

    def _ids(self, before: UUID, count: int) -> list[UUID]:
        if self.filters.q and not self.words:
            return []
        calls = self.calls.filter(id__lt=before)
        indexed = self.filters.run or self.filters.mark or self.filters.status == Status.PENDING
        if self.everything or (indexed and not self.words):
            return _newest(calls, count)
        edge = listing.listed_up_to()
        words = RawSQL(_WORDS, [], SearchVectorField())
        worded = calls.alias(words=words).filter(self.has_words)
        found = _newest(worded.filter(id__gt=edge), count)
        if self.filters.reviewer:  # A listing names only whoever decided last.
            found += _newest(worded.filter(self.filters.among_approvers()), count)
        listed = self.listed.filter(id__lt=before, id__lte=edge)
        if indexed:
            found += _newest(calls.filter(id__in=listed.values("id")), count, sort=True)
        elif changing := self.filters.changing():
            found += self._open(calls, listed, count)
            # Last, so that a listing which closes meanwhile is met twice rather than never.
            found += self._probe(listed.filter(changing, stage=Stage.OVER), before, count)
        elif self.in_order:
            found += _newest(listed, count)
        else:
            found += self._probe(listed, before, count)
        found += self._carried_over(worded, found, count)
        return sorted(set(found), reverse=True)[:count]

    def _carried_over(self, calls: QuerySet[Call], found: list[UUID], count: int) -> list[UUID]:
        """Listings go by a call's own time, so they lack those that waited as the period began."""
        if not (carried := self.filters.carried_over()):
            return []
        decided, below = carried
        if len({each for each in found if each >= below}) >= count:
            return []
        # By itself, so that it reads one index: Postgres can't tell how few match both conditions.
        ids = list(Call.objects.filter(decided, id__lt=below).values_list("id", flat=True))
        return _newest(calls.filter(id__in=ids), count, sort=True)

    def _open(self, calls: QuerySet[Call], listed: QuerySet[Listing], count: int) -> list[UUID]:
        """Listings that may be out of date. Most are of calls that still wait, and so are not."""
        waiting = Call.objects.filter(status=Status.PENDING).values_list("id")
        moved = Listing.objects.filter(stage__lt=Stage.OVER).values_list("id").difference(waiting)
        matching = calls.filter(id__in=[key for (key,) in moved]).values_list("id", flat=True)
        found = _newest(listed.filter(id__in=list(matching)), count)
        if self.filters.changing() == Q(execution="not_run"):
            found += _newest(listed.filter(stage=Stage.PENDING), count, sort=True)
        return found

    def _probe(self, listed: QuerySet[Listing], before: UUID, count: int) -> list[UUID]:
        """A common match is found nearby, and a rare one by index. Postgres can't tell which."""
        nearby = Listing.objects.filter(self.filters.period(), id__lt=before).order_by("-id")
        found: list[UUID] = []
        for step, reach in enumerate(count * each for each in PROBES):
            floor = nearby.values_list("id", flat=True)[reach : reach + 1].first()
            if floor is None:
                break
            found += _newest(listed.filter(id__gte=floor), count - len(found), sort=step > 0)
            if len(found) == count:
                return found
            listed = listed.filter(id__lt=floor)
        return found + _newest(listed, count - len(found), sort=True)

    def shows_words(self, name: str, args: Any, reason: str, message: str) -> bool:
        """Of a masked call: a word of its listing that became secret must not be found."""
        if not self.words:
            return True
        shown = storable(f"{name} {as_text(args)} {reason} {message}").lower()
        return all(word in shown for word in self.words)


def _newest(rows: QuerySet[Any], count: int, *, sort: bool = False) -> list[UUID]:
    """With `sort`, Postgres may not walk the primary key in the hope of an early match."""
    order = Func("id", function="uuid_send", output_field=BinaryField()).desc() if sort else "-id"
    return list(rows.order_by(order).values_list("id", flat=True)[:count])


def _words_of(text: str) -> list[str]:
    if not text:
        return []
    return list(db.query("SELECT tsvector_to_array(history_words(%s)) AS w", [text])[0]["w"])


def _all_of(words: list[str], typed: str) -> SearchQuery:
    """Only the last word may be unfinished: the index is far quicker on whole ones."""
    unfinished = {w for w in words if len(w) >= SHORTEST_PREFIX and typed.lower().endswith(w)}
    terms = (f"'{word}':*" if word in unfinished else f"'{word}'" for word in words)
    return SearchQuery(" & ".join(terms), search_type="raw", config="simple")
