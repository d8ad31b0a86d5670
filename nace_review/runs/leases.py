"""Claiming, releasing and ending a run. Only the holder of the lease can write for a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.policy import Policy
from gate.core.text import storable
from gate.errors import Halted
from nace_review import db
from nace_review.agents.models import Agent, read_policy
from nace_review.runs import events, outputs
from nace_review.runs.models import Interrupt, Run, RunStatus
from nace_review.runs.signals import stopped

_COLUMNS = f"{db.columns(Run, 'r')}, {db.columns(Agent, 'a', 'agent.')}, p.document"
SQL = db.statements(__file__, lease_columns=_COLUMNS)


class LeaseLost(Halted):
    def __init__(self) -> None:
        super().__init__("The run was cancelled, or another worker has taken it up.")


@dataclass
class Lease:
    """A run in one holder's hands, with the policy that was live when it last looked."""

    run: Run
    policy: Policy
    policy_id: int | None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        run = db.instance(Run, row)
        run.agent = db.instance(Agent, row, "agent.")
        return cls(run, read_policy(row["document"]), run.agent.policy_id)

    @property
    def params(self) -> dict[str, Any]:
        return {"run": self.run.id, "lease": self.run.lease, "policy": self.policy_id}

    def refresh(self) -> None:
        """After a write found nothing to do: takes up a new policy, or raises LeaseLost."""
        rows = db.query(SQL.live_policy, self.params)
        if not rows:
            raise LeaseLost
        self.policy_id, self.policy = rows[0]["id"], read_policy(rows[0]["document"])


class Write(NamedTuple):
    """Inserts that select from `held`, as CTEs, so that they can go with another statement."""

    sql: str
    params: dict[str, Any]
    done: Callable[[], None] = lambda: None  # called if the lease was still held


@dataclass(frozen=True)
class ClaimedRun:
    lease: Lease
    interrupts: list[Interrupt]  # that the graph has not moved past
    follows: bool  # its thread has other runs
    follows_unfinished: bool

    @property
    def new_thread(self) -> bool:
        """No worker has had this thread before."""
        return self.lease.run.attempts == 1 and not self.follows


def claim(run_id: UUID, kept: UUID | None = None) -> ClaimedRun | None:
    """None if the run is not queued or, with the lease that was `kept`, has no answer yet."""
    params = {"run": run_id, "lease": kept or uuid4(), "seconds": settings.LEASE_SECONDS}
    for row in db.query(SQL.claim, params | {"kept": bool(kept)}):
        run = (lease := Lease.from_row(row)).run
        events.publish("run", run.id, run.agent_id, status="running", hurry=False)
        interrupts = list(run.interrupts.filter(used=False)) if row["interrupted"] else []
        return ClaimedRun(lease, interrupts, row["follows"], row["follows_unfinished"])
    return None


def earlier_runs(run: Run) -> list[Run]:
    """Of its thread, oldest first, with only what was sent to each and what it undoes."""
    return [db.instance(Run, row) for row in db.query(SQL.earlier, [run.thread_id, run.id])]


@contextmanager
def holding(lease: Lease, *, exclusive: bool = False) -> Iterator[None]:
    """A transaction that only the holder can enter. To change the run itself, be `exclusive`."""
    with transaction.atomic():
        if exclusive:
            _lock(lease.run)
        if not db.query(f"WITH {SQL.held} SELECT id FROM held", lease.params):
            raise LeaseLost
        yield


def _lock(run: Run) -> None:
    Run.objects.filter(id=run.id).select_for_update(no_key=True).exists()


def write(lease: Lease, writes: Sequence[Write]) -> None:
    if writes and not _with(writes, SQL.held, "SELECT true FROM held", lease.params):
        raise LeaseLost


def _with(writes: Sequence[Write], held: str, select: str, params: dict[str, Any]) -> list[Any]:
    for each in writes:
        held, params = f"{held}, {each.sql}", params | each.params
    rows = db.query(f"WITH {held} {select}", params)
    for each in writes if rows else ():
        each.done()
    return rows


def renew(leases: Collection[Lease]) -> dict[UUID, datetime]:
    """Extends the leases that are still held. Gives their tokens, each with its last answer."""
    used = [_usage(lease.run) for lease in leases]
    columns = ([each[name] for each in used] for name in used[0])
    rows = db.query(SQL.renew, [settings.LEASE_SECONDS, *columns])
    return {row["lease"]: row["queued_at"] for row in rows}


def note_trouble(lease: Lease, trouble: str) -> None:
    """Says, as its `error`, what holds up a run that has not failed."""
    run = lease.run
    if trouble != run.error:
        with holding(lease, exclusive=True):
            Run.objects.filter(id=run.id).update(error=trouble)
        run.error = trouble
        events.publish("run", run.id, run.agent_id, status=str(RunStatus.RUNNING))


def release(
    lease: Lease,
    *,
    again: bool = False,
    cut_off: bool = False,
    kept: bool = False,
    along: Sequence[Write] = (),
) -> bool:
    """Ends an attempt at a run that has not ended. True if the run can go on at once.

    With `kept`, its holder keeps the lease, since the run has something alive there.
    """
    run = lease.run
    how = {"again": again or cut_off, "cut_off": cut_off, "kept": kept, "deaths": run.deaths}
    params = _usage(run) | how
    for row in _with(along, SQL.release, "SELECT status FROM held", params):
        events.publish("run", run.id, run.agent_id, status=row["status"])
        return bool(row["status"] != RunStatus.WAITING)
    return False


def end_run(
    run: Run,
    status: RunStatus,
    *,
    output: Any = None,
    page: outputs.OutputPage | None = None,
    error: str = "",
    traceback: str = "",
    along: Sequence[Write] = (),
) -> bool:
    """For a run with no open call. False if its lease has changed since `run` was read."""
    ending = {"error": storable(error), "traceback": storable(traceback), "status": str(status)}
    params = _usage(run) | ending | outputs.columns(run.thread_id, output, page)
    for row in _with(along, SQL.end, "SELECT ARRAY(SELECT id FROM interrupts) FROM held", params):
        run.status, run.error, run.finished_at = status, error, timezone.now()
        for key in row["array"]:
            events.publish("interrupt", run.id, run.agent_id, id=str(key), status="cancelled")
        events.publish("run", run.id, run.agent_id, status=str(status))
        return True
    return False


@transaction.atomic
def stop_run(run: Run, status: RunStatus, **ending: Any) -> None:
    """As `end_run`, for a run that may be in the middle of anything. Its cards are withdrawn."""
    if end_run(run, status, **ending):
        stopped.send(Run, run_id=run.id)


def _usage(run: Run) -> dict[str, Any]:
    used = {"steps": run.steps, "seconds": float(run.worked_seconds)}
    code = {"alive": storable(run.alive), "version": storable(run.version)}
    return {"run": run.id, "lease": run.lease, **used, **code}


def recover() -> None:
    """Queues the runs whose worker has stopped renewing their lease."""
    lapsed = Run.objects.filter(lease_until__lt=Now(), outside=False)
    if lapsed.exists():
        with transaction.atomic():
            free = list(lapsed.select_for_update(no_key=True, skip_locked=True).values_list("id"))
            lapsed.filter(id__in=[key for (key,) in free]).update(
                status=RunStatus.QUEUED, lease=None, lease_until=None, crashes=F("crashes") + 1
            )


def unclaimed(older_than: float, limit: int) -> list[UUID]:
    """Queued runs whose wake-up seems to have been lost, oldest first."""
    due = Run.objects.filter(status="queued", queued_at__lt=Now() - timedelta(seconds=older_than))
    return list(due.order_by("queued_at").values_list("id", flat=True)[:limit])
