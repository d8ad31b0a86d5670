"""Prometheus metrics. They are read from Postgres, so any web process answers for the whole."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nace_review.agents.models import Agent
from nace_review.audit.models import Unsealed
from nace_review.ledger.models import Call
from nace_review.reports.ids import id_at
from nace_review.runs.models import Interrupt, Run
from nace_review.server.health import live_workers

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
WINDOW = timedelta(minutes=5)


def _gauge(name: str, text: str, rows: Any, *labels: str) -> Metric:
    """Each row has the values of the labels, and then the gauge's."""
    family = GaugeMetricFamily(f"nace_review_{name}", text, labels=labels)
    for *values, value in rows:
        family.add_metric(values, value)
    return family


def _per(field: str, keys: list[str], rows: QuerySet[Any], value: Any) -> Any:
    """A key that has no rows gets a zero, so that its series has no gaps."""
    return (dict.fromkeys(keys, 0) | dict(rows.values_list(field).annotate(n=value))).items()


def _age(since: datetime | None) -> float:
    return (timezone.now() - since).total_seconds() if since else 0


class Deployment(Collector):
    def collect(self) -> Iterator[Metric]:
        """Every query goes through an index that spares it the history."""
        slugs = list(Agent._base_manager.values_list("slug", flat=True))
        pending = Call.objects.filter(status="pending")
        rows = _per("agent__slug", slugs, pending, Count("*"))
        yield _gauge("pending_calls", "Calls that wait for a person.", rows, "agent")
        rows = [(s, _age(at)) for s, at in _per("agent__slug", slugs, pending, Min("created_at"))]
        text = "How long the oldest of them has waited."
        yield _gauge("oldest_pending_seconds", text, rows, "agent")
        asked = Interrupt.objects.filter(status="pending", carded=False)
        rows = _per("agent__slug", slugs, asked, Count("*"))
        yield _gauge("pending_interrupts", "Other pauses that wait for a person.", rows, "agent")

        active = ["queued", "running", "waiting"]
        rows = _per("status", active, Run.objects.filter(status__in=active), Count("*"))
        yield _gauge("active_runs", "Runs that have not ended.", rows, "status")
        queued = Run.objects.filter(status="queued").aggregate(at=Min("queued_at"))
        text = "How long the oldest queued run has waited for a worker."
        yield _gauge("oldest_queued_seconds", text, [[_age(queued["at"])]])
        yield _gauge("workers", "Processes that execute runs.", [[live_workers().count()]])

        recent = Call.objects.filter(id__gt=id_at(timezone.now() - WINDOW))
        rows = recent.values_list("agent__slug", "ruling", "basis").annotate(n=Count("*"))
        text = "Calls of the last five minutes."
        yield _gauge("recent_calls", text, rows, "agent", "ruling", "basis")
        text = "Audit entries that are not yet in the hash chain."
        yield _gauge("unsealed_audit_entries", text, [[Unsealed.objects.count()]])
        yield from PROCESS_COLLECTOR.collect()


def exposition() -> bytes:
    return generate_latest(Deployment())
