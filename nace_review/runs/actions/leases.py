"""Taking up a run and putting it down. Only the holder of the lease can write for a run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from gate.errors import Halted
from gate.ledger import Execution
from gate.messages import Message
from gate.policy import Policy
from nace_review import db
from nace_review.agents.inputs import read_input
from nace_review.agents.models import Agent, read_policy
from nace_review.fields import exact_json, storable
from nace_review.runs import events
from nace_review.runs.models import Call, Interrupt, Run, RunStatus

# Every write of a leaseholder selects from this. The lock keeps the lease from passing meanwhile.
HELD = """held AS (
    SELECT id, agent_id FROM runs_run
    WHERE id = %(run)s AND lease = %(lease)s AND status IN ('running', 'waiting') FOR SHARE
)"""
_LOCK = "SELECT FROM runs_run WHERE id = %(run)s FOR NO KEY UPDATE"
CALL_COLUMNS = db.columns(Call, "c", without=["outcome", "search"])


class LeaseLost(Halted):
    def __init__(self) -> None:
        super().__init__("The run was cancelled, or another worker has taken it up.")


@dataclass
class Lease:
    """A run in one holder's hands, with the policy that was live when it last looked."""

    run: Run
    policy: Policy
    policy_id: int | None

    @property
    def params(self) -> dict[str, Any]:
        return {"run": self.run.id, "lease": self.run.lease, "policy": self.policy_id}

    def refresh(self) -> None:
        """After a write found nothing to do: takes up a new policy, or raises LeaseLost."""
        rows = db.query(_LIVE_POLICY, self.params)
        if not rows:
            raise LeaseLost
        self.policy_id, self.policy = rows[0]["id"], read_policy(rows[0]["document"])


class Write(NamedTuple):
    """Inserts that select from `held`, as CTEs, so that they can go with another statement."""

    sql: str
    params: dict[str, Any]


@dataclass(frozen=True)
class Claim:
    """All that a worker needs to go on with a run."""

    lease: Lease
    calls: list[Call]
    interrupts: list[Interrupt]  # that the graph has not moved past
    said: list[Message]  # all that was sent to the thread: people's words, and data
    outputs: list[Message]  # of every tool in the thread, oldest first
    follows_unfinished: bool  # an earlier run on the thread stopped short
    new_thread: bool  # no worker has had this thread before


_LIVE_POLICY = f"""
WITH {HELD}
SELECT p.id, p.document
FROM held JOIN agents_agent a ON a.id = held.agent_id
LEFT JOIN agents_policyversion p ON p.id = a.policy_id
"""
# It alone does not wait for the disk. If a crash of Postgres loses it, the run is still queued and
# its holder can write nothing; and the holder's first write takes it to disk too.
_CLAIM = f"""
WITH r AS (
    UPDATE runs_run SET status = 'running', nudged = false, legs = legs + 1, lease = %(lease)s,
        lease_until = now() + make_interval(secs => %(seconds)s)
    WHERE id = %(run)s AND status = 'queued' RETURNING *
)
SELECT {db.columns(Run, "r")}, {db.columns(Agent, "a", "agent.")}, p.document,
    EXISTS(SELECT FROM runs_run WHERE thread_id = r.thread_id AND id <> r.id) AS follows,
    EXISTS(
        SELECT FROM runs_run WHERE thread_id = r.thread_id AND status IN ('failed', 'cancelled')
    ) AS follows_unfinished,
    EXISTS(SELECT FROM runs_interrupt WHERE run_id = r.id AND NOT used) AS interrupted,
    set_config('synchronous_commit', 'off', true)
FROM r JOIN agents_agent a ON a.id = r.agent_id
LEFT JOIN agents_policyversion p ON p.id = a.policy_id
"""
_CUT_OFF = f"""
WITH {HELD}, cut AS (
    UPDATE runs_call SET execution = 'unknown'
    WHERE run_id IN (SELECT id FROM held) AND execution = 'started' RETURNING id
)
INSERT INTO audit_entry (kind, actor, subject, data)
SELECT 'call.unknown', 'system', id, '{{}}' FROM cut
"""


def claim(run_id: UUID) -> Claim | None:
    """None if the run is not queued: someone else was first."""
    params = {"run": run_id, "lease": uuid4(), "seconds": settings.LEASE_SECONDS}
    rows = db.query(_CLAIM, params)
    if not rows:
        return None
    (row,) = rows
    run = db.instance(Run, row)
    run.agent = db.instance(Agent, row, "agent.")
    lease = Lease(run, read_policy(row["document"]), run.agent.policy_id)
    # Read after the lease is ours: a decision is then either in these rows, or sets `nudged`.
    calls = calls_of(run.id) if run.legs > 1 else []
    if cut_off := [call for call in calls if call.execution == Execution.STARTED]:
        db.query(_CUT_OFF, lease.params)
        for call in cut_off:
            call.execution = Execution.UNKNOWN
            events.publish_call(call)
    events.publish("run", run.id, run.agent_id, status="running", hurry=False)
    earlier = Run.objects.filter(thread_id=run.thread_id).exclude(id=run.id).order_by("id")
    runs = [*(earlier.only("input", "said", "context") if row["follows"] else ()), run]
    fields = lease.policy.user_input
    return Claim(
        lease,
        calls,
        list(run.interrupts.filter(used=False)) if row["interrupted"] else [],
        [said for r in runs for said in read_input(r.input, fields, r.said, r.context)],
        list(filter(None, map(output_of, [*(_earlier_calls(run) if runs[1:] else ()), *calls]))),
        row["follows_unfinished"],
        new_thread=run.legs == 1 and not row["follows"],
    )


def output_of(call: Call) -> Message | None:
    """As evidence of where a later call's arguments came from."""
    return call.result and Message("tool", call.result["text"], call.name, call.tool_call_id or "")


def _earlier_calls(run: Run) -> Iterable[Call]:
    found = Call.objects.filter(run__thread_id=run.thread_id, result__isnull=False)
    return found.exclude(run=run.id).only("name", "tool_call_id", "result").order_by("id")


def calls_of(run_id: UUID) -> list[Call]:
    sql = f"SELECT {CALL_COLUMNS} FROM runs_call c WHERE run_id = %s ORDER BY id"
    return [db.instance(Call, row) for row in db.query(sql, [run_id])]


@contextmanager
def holding(lease: Lease) -> Iterator[None]:
    """A transaction that only the holder can enter, for writes that are not in our own SQL."""
    with transaction.atomic():
        if not db.query(f"WITH {HELD} SELECT id FROM held", lease.params):
            raise LeaseLost
        yield


def write(lease: Lease, writes: Sequence[Write]) -> None:
    if writes and not _with(writes, HELD, "SELECT true FROM held", lease.params):
        raise LeaseLost


def _with(writes: Sequence[Write], held: str, select: str, params: dict[str, Any]) -> list[Any]:
    for each in writes:
        held, params = f"{held}, {each.sql}", params | each.params
    return db.query(f"WITH {held} {select}", params)


def renew(leases: Collection[Lease]) -> set[UUID]:
    """Extends the leases that are still held, and gives their tokens.

    It also saves what each run has used, so that its limits hold across a crash.
    """
    sql = """
    UPDATE runs_run r SET lease_until = now() + make_interval(secs => %s),
        crashes = CASE WHEN n.steps > r.steps THEN least(crashes, 1) ELSE crashes END,
        steps = greatest(r.steps, n.steps), worked_seconds = greatest(worked_seconds, n.seconds)
    FROM unnest(%s::uuid[], %s::uuid[], %s::int[], %s::float[]) n (id, lease, steps, seconds)
    WHERE r.id = n.id AND r.lease = n.lease AND status IN ('running', 'waiting') RETURNING r.lease
    """
    runs = [lease.run for lease in leases]
    used = [[r.id for r in runs], [r.lease for r in runs], [r.steps for r in runs]]
    params = [settings.LEASE_SECONDS, *used, [float(r.worked_seconds) for r in runs]]
    return {row["lease"] for row in db.query(sql, params)}


@transaction.atomic
def show_waiting_in_place(lease: Lease) -> None:
    """Shows the run as waiting while a call waits in place, although its holder keeps the lease."""
    sql = """
    UPDATE runs_run SET status = CASE WHEN EXISTS (
        SELECT FROM runs_call WHERE run_id = %(run)s AND status = 'pending' AND in_place
    ) THEN 'waiting' ELSE 'running' END
    WHERE id = %(run)s AND lease = %(lease)s AND status IN ('running', 'waiting') RETURNING status
    """
    db.query(_LOCK, lease.params)  # first, so that the update sees a decision that it waited for
    for row in db.query(sql, lease.params):
        events.publish("run", lease.run.id, lease.run.agent_id, status=row["status"])


def note_trouble(lease: Lease, trouble: str) -> None:
    """Says, as its `error`, what holds up a run that has not failed."""
    run = lease.run
    if trouble != run.error:
        with holding(lease):
            Run.objects.filter(id=run.id).update(error=trouble)
        run.error = trouble
        events.publish("run", run.id, run.agent_id, status=str(RunStatus.RUNNING))


def put_down(
    lease: Lease, *, again: bool = False, cut_off: bool = False, along: Sequence[Write] = ()
) -> bool:
    """Frees a run that has not ended. True if it is queued again, and so needs a worker.

    A decision that came during the lease has set `nudged` on the same row, so it can't be missed.
    """
    held = """held AS (
    UPDATE runs_run SET lease = NULL, lease_until = NULL, queued_at = now(),
        status = CASE WHEN nudged OR %(again)s THEN 'queued' ELSE 'waiting' END,
        crashes = CASE WHEN %(cut_off)s THEN crashes + 1 ELSE 0 END,
        steps = %(steps)s, worked_seconds = %(seconds)s
    WHERE id = %(run)s AND lease = %(lease)s AND status IN ('running', 'waiting') RETURNING status
    )"""
    run = lease.run
    params = {**lease.params, "steps": run.steps, "seconds": run.worked_seconds}
    params |= {"again": again or cut_off, "cut_off": cut_off}
    for row in _with(along, held, "SELECT status FROM held", params):
        events.publish("run", run.id, run.agent_id, status=row["status"])
        return bool(row["status"] == RunStatus.QUEUED)
    return False


# The lease's token stays, so that a tool that can't be stopped may still record how it ended.
_END = f"""held AS (
    UPDATE runs_run SET status = %(status)s, output = %(output)s, error = %(error)s,
        traceback = %(traceback)s, finished_at = now(), lease_until = NULL,
        steps = %(steps)s, worked_seconds = %(seconds)s
    WHERE id = %(run)s AND lease IS NOT DISTINCT FROM %(lease)s
        AND status IN ('queued', 'running', 'waiting')
    RETURNING id
), calls AS (
    UPDATE runs_call c SET
        status = CASE WHEN status = 'pending' THEN 'cancelled' ELSE status END,
        decided_at = CASE WHEN status = 'pending' THEN now() ELSE decided_at END,
        execution = CASE WHEN execution = 'started' THEN 'unknown' ELSE execution END
    WHERE run_id IN (SELECT id FROM held) AND (status = 'pending' OR execution = 'started')
    RETURNING {CALL_COLUMNS}
), logged AS (
    INSERT INTO audit_entry (kind, actor, subject, data)
    SELECT 'call.' || CASE WHEN status = 'cancelled' THEN status ELSE execution END,
        'system', id, '{{}}'
    FROM calls
), interrupts AS (
    UPDATE runs_interrupt SET used = true,
        status = CASE WHEN status = 'pending' THEN 'cancelled' ELSE status END
    WHERE run_id IN (SELECT id FROM held) AND (status = 'pending' OR %(status)s = 'succeeded')
        AND NOT used
    RETURNING id
)"""
_ENDED = """
SELECT calls.*, ARRAY(SELECT id FROM interrupts) AS interrupts FROM held LEFT JOIN calls ON true
"""


def end_run(
    run: Run,
    status: RunStatus,
    *,
    output: Any = None,
    error: str = "",
    traceback: str = "",
    along: Sequence[Write] = (),
) -> None:
    """Ends the run and withdraws its cards, unless its lease has changed since `run` was read.

    Lock the run's row first, unless you hold its lease and none of its calls is being recorded.
    """
    params = {
        "run": run.id,
        "lease": run.lease,
        "status": str(status),
        "output": exact_json(output),
        "error": storable(error),
        "traceback": storable(traceback),
        "steps": run.steps,
        "seconds": run.worked_seconds,
    }
    rows = _with(along, _END, _ENDED, params)
    if not rows:
        return
    run.status, run.output, run.error, run.finished_at = status, output, error, timezone.now()
    for row in rows:
        if row["id"]:
            events.publish_call(db.instance(Call, row))
    for interrupt_id in rows[0]["interrupts"]:
        events.publish("interrupt", run.id, run.agent_id, id=str(interrupt_id), status="cancelled")
    events.publish("run", run.id, run.agent_id, status=str(status))


@transaction.atomic
def fail(lease: Lease, error: str, traceback: str = "") -> None:
    db.query(_LOCK, lease.params)
    end_run(lease.run, RunStatus.FAILED, error=error, traceback=traceback)


def recover() -> None:
    """Queues the runs whose worker has stopped renewing their lease."""
    db.query("""
    UPDATE runs_run SET status = 'queued', lease = NULL, lease_until = NULL, crashes = crashes + 1
    WHERE id IN (
        SELECT id FROM runs_run WHERE lease_until < now() AND NOT outside
        FOR NO KEY UPDATE SKIP LOCKED
    )
    """)


def unclaimed(older_than: float, limit: int) -> list[UUID]:
    """Queued runs whose wake-up seems to have been lost, oldest first."""
    sql = """
    SELECT id FROM runs_run
    WHERE status = 'queued' AND queued_at < now() - make_interval(secs => %s)
    ORDER BY queued_at LIMIT %s
    """
    return [row["id"] for row in db.query(sql, [older_than, limit])]
