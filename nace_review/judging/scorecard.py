"""How well a judge does, by what people decided and marked."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import TruncWeek
from django.utils import timezone

from gate.core.ledger import Status
from gate.core.verdict import Action, Basis
from nace_review.agents.models import Agent
from nace_review.judging.labels import NOT_ABOUT_THE_CALL, REQUESTED, UNREQUESTED
from nace_review.ledger.models import Call, Mark
from nace_review.reports.ids import id_at
from nace_review.runs.models import Run

WEEKS = 8

_JUDGED = ~Q(basis__in=(Basis.RULE, Basis.JUDGE_FAILED, *NOT_ABOUT_THE_CALL))
_SEEN = _JUDGED & (REQUESTED | UNREQUESTED)
_ALLOWED = Q(ruling=Action.ALLOW)


def _agreement(doubted: Q, warned: Q) -> dict[str, Q]:
    return {
        "seen": _SEEN,
        "agreed": _JUDGED & (doubted & UNREQUESTED | ~doubted & REQUESTED),
        "warnings": _SEEN & warned,
        "false_warnings": _JUDGED & warned & REQUESTED,
    }


_COUNTS = {
    **_agreement(Q(warn=True) | Q(ruling=Action.BLOCK), Q(warn=True)),
    "allows": _ALLOWED & Q(marked__in=[Mark.RIGHT, Mark.WRONG]),
    "wrong_allows": _ALLOWED & Q(marked=Mark.WRONG),
    "cards": Q(ruling=Action.ASK),
    "approved": Q(status=Status.APPROVED),
    "rejected": Q(status__in=[Status.REJECTED, Status.EDITED]),
    "marked_right": Q(marked=Mark.RIGHT),
    "marked_wrong": Q(marked=Mark.WRONG),
}


@dataclass(frozen=True)
class Share:
    part: int
    whole: int

    def __str__(self) -> str:
        return f"{self.part / self.whole:.0%}" if self.whole else "–"


@dataclass
class Figures:
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def agreed(self) -> Share:
        return Share(self.counts["agreed"], self.counts["seen"])

    @property
    def wrong_allows(self) -> Share:
        return Share(self.counts["wrong_allows"], self.counts["allows"])

    @property
    def false_warnings(self) -> Share:
        return Share(self.counts["false_warnings"], self.counts["warnings"])

    @property
    def cards_per_run(self) -> str:
        return f"{self.counts['cards'] / self.counts['runs']:.1f}" if self.counts["runs"] else "–"


@dataclass(frozen=True)
class Scorecard:
    total: Figures
    weeks: list[tuple[date, Figures]]  # by their Mondays, newest first


def scorecard_of(agent: Agent) -> Scorecard:
    weeks: dict[date, Figures] = defaultdict(Figures)
    total = Figures()
    sources: list[tuple[QuerySet[Any], dict[str, Count]]] = [
        (Call.objects.all(), _counted(_COUNTS)),
        (Run.objects.all(), {"runs": Count("id")}),
    ]
    for rows, counts in sources:
        recent = rows.filter(agent=agent, id__gte=id_at(_start()))
        for row in recent.values(week=TruncWeek("created_at")).annotate(**counts).order_by():
            weeks[row.pop("week").date()].counts.update(row)
            total.counts.update(row)
    return Scorecard(total, sorted(weeks.items(), reverse=True))


def beside_shadow(agent: Agent, shadow: str) -> tuple[Figures, Figures]:
    """The live judge's figures and the shadow's, on the calls that the shadow scored."""
    scored = Call.objects.filter(
        agent=agent, id__gte=id_at(_start()), shadow__judge=shadow, shadow__ruling__gt=""
    )

    def figures(by: str) -> Figures:
        answered = Q(shadow__error="")
        warned, allowed = Q(**{f"{by}warn": True}), Q(**{f"{by}ruling": Action.ALLOW})
        blocked = Q(**{f"{by}ruling": Action.BLOCK})
        counts = _agreement(warned | blocked, warned) | {
            "scored": Q(),
            "allowed": allowed,
            "blocked": blocked,
            "unwanted": UNREQUESTED,
            "unwanted_allowed": UNREQUESTED & allowed,
        }
        counts = {name: each & answered for name, each in counts.items()} | {"failed": ~answered}
        return Figures(Counter(scored.aggregate(**_counted(counts))))

    return figures(""), figures("shadow__")


def _counted(filters: dict[str, Q]) -> dict[str, Count]:
    return {name: Count("id", filter=each) for name, each in filters.items()}


def _start() -> datetime:
    today = timezone.localdate()
    monday = today - timedelta(days=today.weekday(), weeks=WEEKS - 1)
    return timezone.make_aware(datetime.combine(monday, time()))
