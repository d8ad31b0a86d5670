"""The figures of the insights page, from the tallies and the queue as it stands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, QuerySet, Sum
from django.utils import timezone

from gate.core.ledger import Status
from nace_review import db
from nace_review.agents.models import Agent
from nace_review.ledger.models import Call, Mark
from nace_review.reports.charts import Chart, Series
from nace_review.reports.filters import Filters
from nace_review.reports.ids import id_at
from nace_review.reports.listing import JUDGE_MILLISECONDS, SQL, UNRULED, WAIT_SECONDS
from nace_review.reports.models import Tally

PERIODS = {1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days"}
ENOUGH_APPROVALS = 20
TOOLS_SHOWN = 15
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_DECISIONS = (("approved", "ok"), ("edited", "info"), ("rejected", "bad"))
_NAMED = ("approved", "edited", "rejected", "responded", "expired")


def always_approved(outcomes: Counter[str]) -> bool:
    refused = any(outcomes[word] for word in ("rejected", "edited", "responded", "blocked"))
    return outcomes["approved"] >= ENOUGH_APPROVALS and not refused


def duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds * 1000:.0f} ms"


@dataclass
class ToolRecord:
    agent: Agent
    name: str
    outcomes: Counter[str] = field(default_factory=Counter)
    seconds: float = 0

    @property
    def held(self) -> int:
        return self.outcomes.total()

    @property
    def other(self) -> int:
        """Withdrawn with their runs, or blocked by a later rule."""
        return sum(count for word, count in self.outcomes.items() if word not in _NAMED)

    @property
    def mean_wait(self) -> str:
        return duration(self.seconds / self.held)

    @property
    def suggests_allow(self) -> bool:
        # The suggestion replaces the tool's own rule. Any other rule would still win over it.
        rules = self.agent.live_policy.rules_for(self.name)
        ruled = any(rule.action == "allow" or not rule.belongs_to(self.name) for rule in rules)
        return always_approved(self.outcomes) and not ruled and not self.agent.removed


def tool_records(agent: Agent) -> list[ToolRecord]:
    return Insights(max(PERIODS), agent).tools


class Insights:
    def __init__(self, days: int, agent: Agent | None = None) -> None:
        self.now, self._hourly = timezone.now(), days == 1
        self._ours = Q(agent=agent) if agent else Q()
        self._agent_id = agent and agent.id
        self.starts = _hours_before(self.now) if self._hourly else _days_before(self.now, days)
        self._finest = Q(span="minute" if self._hourly else "quarter", start__gte=self.starts[0])

    def _sums(self, measures: Sequence[str], *by: str) -> QuerySet[Any, Any]:
        """Over the whole period, in which whole days of UTC need only one tally each."""
        tallies = self._finest
        if not self._hourly:
            midnight = self.starts[0].replace(hour=0, minute=0) + timedelta(days=1)
            tallies = tallies & Q(start__lt=midnight) | Q(span="day", start__gte=midnight)
        sums = Tally.objects.filter(self._ours, tallies, measure__in=measures).values_list(*by)
        return sums.annotate(Sum("count"), Sum("total"))

    @cached_property
    def _timed(self) -> Counter[tuple[str, str, int | None, bool]]:
        """By measure, label, bar, and whether it is the total and not the count."""
        ranges = list(_hours(self.starts) if self._hourly else _days(self.starts))
        spans, starts, ends, *_ = map(list, zip(*ranges, strict=True))
        measures = ["ruling", "unruled", "answered", "failure", "tokens"]
        params = {"spans": spans, "starts": starts, "ends": ends, "measures": measures}
        found: Counter[tuple[str, str, int | None, bool]] = Counter()
        for row in db.query(SQL.tallied, params | {"agent": self._agent_id}):
            each, name = ranges[row["place"] - 1], (row["measure"], row["label"])
            for is_total, amount in enumerate((row["count"], row["total"])):
                found[*name, each.bar, bool(is_total)] += amount
                found[*name, each.taken_from, bool(is_total)] -= amount
        return found

    def _over_time(self, measure: str, label: str = "", *, total: bool = False) -> list[int]:
        return [self._timed[measure, label, bar, total] for bar in range(len(self.starts))]

    @cached_property
    def _buckets(self) -> Counter[tuple[str, int, str]]:
        sums = self._sums(("wait", "latency", "band"), "measure", "label", "outcome")
        return Counter({(m, int(place), outcome): n for m, place, outcome, n, _ in sums})

    def _by_time(self, title: str, *series: Series, note: str = "") -> Chart:
        local = map(timezone.localtime, self.starts)
        labels = [f"{at:%H:%M}" if self._hourly else f"{at.day} {at:%b}" for at in local]
        return Chart(title, "Hour" if self._hourly else "Day", labels, series, note)

    @cached_property
    def rulings(self) -> Chart:
        kinds = (("allow", "ok"), ("ask", "warn"), ("block", "bad"))
        series = (Series(k.capitalize(), tone, self._over_time("ruling", k)) for k, tone in kinds)
        return self._by_time("Rulings", *series)

    @cached_property
    def calls(self) -> dict[str, int]:
        """How many there were, and how many of them never came before the policy."""
        unruled = {str(basis): sum(self._over_time("unruled", basis)) for basis in UNRULED}
        return {**unruled, "all": int(self.rulings.total) + sum(unruled.values())}

    @cached_property
    def queue(self) -> dict[str, Any]:
        """How many calls have waited for at least each span, and since when the oldest has."""
        edges = {s: id_at(self.now - timedelta(seconds=s)) for s in WAIT_SECONDS}
        ages = {f"over{s}": Count("id", filter=Q(id__lt=edge)) for s, edge in edges.items()}
        pending = Call.objects.filter(self._ours, status=Status.PENDING)
        return pending.aggregate(depth=Count("id"), oldest=Min("created_at"), **ages)

    @cached_property
    def depth(self) -> Chart:
        depths = [self.queue["depth"]]
        flows = zip(self._over_time("ruling", "ask"), self._over_time("answered"), strict=True)
        for came, left in reversed(list(flows)[1:]):
            depths.append(depths[-1] - came + left)
        waiting = Series("Waiting", "warn", [max(depth, 0) for depth in reversed(depths)])
        span = "hour" if self._hourly else "day"
        return self._by_time("Queue depth", waiting, note=f"At the end of each {span}.")

    @cached_property
    def ages(self) -> Chart:
        over = [self.queue["depth"], *(self.queue[f"over{s}"] for s in WAIT_SECONDS), 0]
        counts = [over[at] - over[at + 1] for at in range(len(over) - 1)]
        series = (Series("Waiting", "warn", counts),)
        return Chart("Queue age", "Waited", _bars(WAIT_SECONDS), series, "Calls that wait now.")

    def _histogram(self, title: str, measure: str, seconds: Sequence[float], what: str) -> Chart:
        counts = [self._buckets[measure, at, ""] for at in range(len(seconds) + 1)]
        labels = _bars(seconds)
        note = f"Half took {_rank(labels, counts, 0.5)}, and 95% {_rank(labels, counts, 0.95)}."
        return Chart(title, "Took", labels, (Series(what, "info", counts),), note)

    @cached_property
    def waits(self) -> Chart:
        return self._histogram("Time to decide", "wait", WAIT_SECONDS, "Decisions")

    @cached_property
    def latency(self) -> Chart:
        seconds = [each / 1000 for each in JUDGE_MILLISECONDS]
        return self._histogram("Judge latency", "latency", seconds, "Verdicts")

    @cached_property
    def bands(self) -> Chart:
        series = [
            Series(word.capitalize(), tone, [self._buckets["band", at, word] for at in range(10)])
            for word, tone in _DECISIONS
        ]
        labels = [f"{at / 10:.1f}–{(at + 1) / 10:.1f}" for at in range(10)]
        note = (
            "If the judge’s risk means something for this team, approvals fall from left to right."
        )
        return Chart("Approval rate by risk", "Risk", labels, series, note, shares=True)

    @cached_property
    def failures(self) -> Chart:
        return self._by_time("Judge errors", Series("Errors", "bad", self._over_time("failure")))

    @cached_property
    def tokens(self) -> Chart:
        kinds = (("input", "info"), ("output", "muted"))
        series = (
            Series(kind.capitalize(), tone, self._over_time("tokens", kind, total=True))
            for kind, tone in kinds
        )
        return self._by_time("Judge tokens", *series)

    @cached_property
    def tools(self) -> list[ToolRecord]:
        """Those that the policy held most often come first."""
        agents = Agent.with_removed.select_related("policy").in_bulk()
        records: dict[tuple[int, str], ToolRecord] = {}
        for agent, name, outcome, count, total in self._sums(["tool"], "agent", "label", "outcome"):
            record = records.setdefault((agent, name), ToolRecord(agents[agent], name))
            record.outcomes[outcome] += count
            record.seconds += total
        return sorted(records.values(), key=lambda each: (-each.held, each.name))

    @cached_property
    def any_responded(self) -> bool:
        return any(tool.outcomes["responded"] for tool in self.tools[:TOOLS_SHOWN])

    @cached_property
    def any_other(self) -> bool:
        return any(tool.other for tool in self.tools[:TOOLS_SHOWN])

    @cached_property
    def attention(self) -> Chart:
        tools = self.tools[:TOOLS_SHOWN]
        responded = [("responded", "warn")] if self.any_responded else []
        kinds = (*_DECISIONS, *responded, ("expired", "muted"))
        series = [Series(w.capitalize(), t, [each.outcomes[w] for each in tools]) for w, t in kinds]
        if self.any_other:
            series.append(Series("Withdrawn or blocked", "muted", [each.other for each in tools]))
        return Chart("Tools that cost the most attention", "Tool", [t.name for t in tools], series)

    @cached_property
    def marks(self) -> dict[str, int]:
        """Of the period's calls; but the whole sample queue, however old."""
        wanted = Q(marked=Mark.SAMPLED) | Filters(since=self.starts[0]).fixed()
        marked = Call.objects.filter(self._ours, wanted, marked__gt="")
        return dict.fromkeys(Mark.values, 0) | dict(
            marked.values_list("marked").annotate(count=Count("*"))
        )


class _Range(NamedTuple):
    """The tallies of one span in a range of time, and the bar in which they count."""

    span: str
    start: datetime
    end: datetime
    bar: int
    taken_from: int | None = None  # the bar in which their day has counted them


def _hours(starts: list[datetime]) -> Iterator[_Range]:
    for bar, (start, end) in enumerate(pairwise([*starts, _NEVER])):
        yield _Range("minute", start, end, bar)


def _days(midnights: list[datetime]) -> Iterator[_Range]:
    """Each is the nearest day of UTC, put right at its edges, so that few quarters are read."""
    nearest = [(each + timedelta(hours=12)).replace(hour=0, minute=0) for each in midnights]
    for bar, (start, end) in enumerate(pairwise([*nearest, _NEVER])):
        yield _Range("day", start, end, bar)
        if (midnight := midnights[bar]) < start:
            yield _Range("quarter", midnight, start, bar, taken_from=bar - 1)
        else:
            yield _Range("quarter", start, midnight, bar - 1, taken_from=bar)


def _hours_before(now: datetime) -> list[datetime]:
    """From this minute yesterday, and then on each of the reader's hours."""
    minute = now.replace(second=0, microsecond=0)
    hour = minute - timedelta(minutes=timezone.localtime(now).minute)
    return [minute - timedelta(hours=24), *(hour - timedelta(hours=n) for n in range(23, -1, -1))]


def _days_before(now: datetime, days: int) -> list[datetime]:
    """The reader's midnights, of which today's is the last."""
    today = timezone.localtime(now).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    return [(today - timedelta(days=n)).astimezone(UTC) for n in reversed(range(days))]


def _bars(bounds: Sequence[float]) -> list[str]:
    return [*(f"< {duration(each)}" for each in bounds), f"≥ {duration(bounds[-1])}"]


def _rank(labels: list[str], counts: list[int], share: float) -> str:
    at = next(at for at in range(len(counts)) if sum(counts[: at + 1]) >= share * sum(counts))
    return labels[at].replace("<", "under").replace("≥", "more than")
