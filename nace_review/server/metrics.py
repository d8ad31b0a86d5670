"""Prometheus metrics. They are read from Postgres, so any web process answers for the whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nace_review import db
from nace_review.history.ids import id_at
from nace_review.server.health import live_workers

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
WINDOW_SECONDS = 300


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str
    labels: tuple[str, ...]
    sql: str  # Selects the labels and `value`, through an index that spares it the history.


def _by_agent(rows: str, value: str = "count(x.id)") -> str:
    return f"""SELECT a.slug AS agent, {value} AS value
        FROM agents_agent a LEFT JOIN ({rows}) x ON x.agent_id = a.id GROUP BY 1"""


def _age(column: str) -> str:
    return f"coalesce(extract(epoch FROM now() - min({column})), 0)"


PENDING = "SELECT * FROM ledger_call WHERE status = 'pending'"
GAUGES = (
    Gauge("pending_calls", "Calls that wait for a person.", ("agent",), _by_agent(PENDING)),
    Gauge(
        "oldest_pending_seconds",
        "How long the oldest of them has waited.",
        ("agent",),
        _by_agent(PENDING, _age("x.created_at")),
    ),
    Gauge(
        "pending_interrupts",
        "Other pauses that wait for a person.",
        ("agent",),
        _by_agent("SELECT * FROM runs_interrupt WHERE status = 'pending' AND NOT carded"),
    ),
    Gauge(
        "active_runs",
        "Runs that have not ended.",
        ("status",),
        """SELECT s AS status, count(r.id) AS value
        FROM unnest(ARRAY['queued', 'running', 'waiting']) s LEFT JOIN runs_run r
        ON r.status = s AND r.status IN ('queued', 'running', 'waiting') GROUP BY 1""",
    ),
    Gauge(
        "oldest_queued_seconds",
        "How long the oldest queued run has waited for a worker.",
        (),
        f"SELECT {_age('queued_at')} AS value FROM runs_run WHERE status = 'queued'",
    ),
    Gauge(
        "recent_calls",
        "Calls of the last five minutes.",
        ("agent", "ruling", "basis"),
        """SELECT a.slug AS agent, c.ruling, c.basis, count(*) AS value
        FROM ledger_call c JOIN agents_agent a ON a.id = c.agent_id
        WHERE c.id > %(since)s GROUP BY 1, 2, 3""",
    ),
    Gauge(
        "unsealed_audit_entries",
        "Audit entries that are not yet in the hash chain.",
        (),
        "SELECT count(*) AS value FROM audit_unsealed",
    ),
)


class Deployment(Collector):
    def collect(self) -> Iterator[Metric]:
        since = id_at(timezone.now() - timedelta(seconds=WINDOW_SECONDS))
        for gauge in GAUGES:
            family = GaugeMetricFamily(f"nace_review_{gauge.name}", gauge.help, labels=gauge.labels)
            for row in db.query(gauge.sql, {"since": since}):
                family.add_metric([row[label] for label in gauge.labels], float(row["value"]))
            yield family
        workers = live_workers().count()
        yield GaugeMetricFamily("nace_review_workers", "Processes that execute runs.", workers)
        yield from PROCESS_COLLECTOR.collect()


def exposition() -> bytes:
    return generate_latest(Deployment())
