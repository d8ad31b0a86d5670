"""Each change to a call, with its audit entry and its event. Call them on a database thread."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Least, Now
from django.utils import timezone

from gate.core.ledger import CLEARED, Execution, Status
from gate.core.verdict import Basis, Ruling
from nace_review import db
from nace_review.audit import actions as audit
from nace_review.fields import exact_json
from nace_review.ledger.joins import DETAILED, JOINS
from nace_review.ledger.masking import fingerprint
from nace_review.ledger.models import Brief, Call, Decision, Result
from nace_review.runs import access, events, leases
from nace_review.runs.leases import Lease, LeaseLost, holding
from nace_review.runs.models import Run, RunStatus

_PARTS = {"detailed": DETAILED, "joins": JOINS, "groups": access.GROUPS_SQL}
SQL = db.statements(__file__, **vars(leases.SQL), **_PARTS, audit=audit.RECORD_SQL)
UNFINISHED = (Status.PENDING, *CLEARED)


def publish(call: Call, *, hurry: bool = True, changed: bool = False) -> None:
    """`changed`: it was pending, and still is, but its card is not the same."""
    events.publish(
        "call",
        call.run_id,
        call.agent_id,
        hurry=hurry,
        id=str(call.id),
        name=ascii(call.name)[1:-1],
        status=str(call.status),
        execution=str(call.execution),
        held=call.ruling == "ask",
        changed=changed,
    )


def record(lease: Lease, call: Call, brief: Brief, charges: str | None = None) -> bool:
    """False if it must be ruled again: a budget has no room for its `charges`, its standing
    approval has ended, or the policy has changed, and `lease` then has the new one.
    """
    judgements = [call.judgement] if hasattr(call, "judgement") else []
    rows: dict[str, list[Any]] = {"call": [call], "brief": [brief], "judgement": judgements}
    params: dict[str, Any] = {
        name: db.as_json(*each) for name, each in rows.items()
    } | audit.params(
        "call.ruled",
        actor="gate",
        run=call.run_id,
        agent=lease.run.agent.slug,
        tool=call.name,
        likeness=fingerprint(call.likeness),
        ruling=call.ruling,
        basis=call.basis,
        policy=call.policy_id,
        risk=call.risk,
        **{"standing": call.standing_id} if call.standing_id else {},
    )
    params |= {"id": call.id, "charges": charges, "standing": call.standing_id}
    if not db.query(SQL.record, {**lease.params, **params, "policy": call.policy_id}):
        lease.refresh()
        return False
    # A card that pauses its run goes out with the news of that pause, which is about to follow.
    publish(call, hurry=call.status == Status.PENDING and call.in_place)
    return True


@contextmanager
def covered_by(lease: Lease, outer: UUID) -> Iterator[Call | None]:
    """Gives the call that this one's approval covers, if any. No other gets it meanwhile."""
    with holding(lease):
        Call.objects.filter(id=outer).select_for_update(no_key=True).exists()
        later = Call.objects.filter(run=lease.run.id, id__gt=outer)
        yield later.filter(follows=outer, basis=Basis.COVERED).detailed().first()


def start(lease: Lease, call: Call, args: dict[str, Any], charges: str | None = None) -> bool:
    """False for any of the reasons of `record`."""
    edited, policy_id = None if call.edited_args is None else args, lease.policy_id
    change = {"id": call.id, "was": str(call.execution), "edited": exact_json(edited)}
    change["standing"] = call.standing_id if call.execution == Execution.NOT_RUN else None
    if not (rows := db.query(SQL.start, lease.params | change | {"charges": charges})):
        lease.refresh()
        if lease.policy_id == policy_id:
            raise LeaseLost  # the row is not as this holder left it, so it must be read afresh
    if not (rows and rows[0]["ok"]):
        return False
    call.execution, call.edited_args = Execution.STARTED, edited
    publish(call, hurry=False)
    return True


def finish(lease: Lease, call: Call, execution: Execution, result: Result) -> None:
    change = {"call": call.id, "execution": str(execution), "shown": exact_json(result.shown)}
    change |= {"outcome": result.outcome, "terms": result.terms}
    if not db.query(SQL.finish, lease.params | change):
        raise LeaseLost
    result.outcome = result.terms = None  # they may be large, and are seldom read again
    call.execution, call.stored_result = execution, result
    publish(call, hurry=False)


def stop(
    lease: Lease, ids: Collection[UUID], before: Iterable[Status], status: Status, reason: str = ""
) -> list[Call]:
    """Blocks or withdraws those of the calls that have a status in `before`. Gives them all."""
    with holding(lease):
        calls = Call.objects.filter(id__in=ids, run=lease.run.id)
        stopping = calls.filter(status__in=list(before))
        stopping.filter(execution=Execution.FAILED).update(execution=Execution.NOT_RUN)
        _change(
            stopping, status, "gate", **_stopped(status), **{"reason": reason} if reason else {}
        )
        return list(calls.detailed())


def return_edit(lease: Lease, call: Call, faults: dict[str, str]) -> Call:
    """Puts an edit that the tool refuses back on its card, as a draft."""
    edited = Call.objects.filter(id=call.id, status=Status.EDITED, execution=Execution.NOT_RUN)
    with holding(lease):
        Decision.objects.filter(id__in=edited.values("decision")).update(faults=faults)
        _change(edited, "returned", "gate", edited_args=None, **_waiting_again(call))
        return reread(lease, call)


def hold_again(lease: Lease, call: Call, why: Ruling) -> Call:
    """Puts a cleared call back on its card. An edit stays, and is what the next approval runs."""
    kind = "over_budget" if why.basis is Basis.BUDGET else "held_again"
    reason = f"{why.reason} {call.loss}" if call.loss else why.reason
    cleared = Call.objects.filter(id=call.id, status__in=CLEARED, execution=Execution.NOT_RUN)
    ruling = {"ruling": why.action, "basis": why.basis, "reason": reason, "standing": None}
    deadline = timezone.now() + timedelta(seconds=lease.policy.deadline_seconds)
    waiting = _waiting_again(call) | {"decision": None, "deadline": call.deadline or deadline}
    with holding(lease):
        _change(cleared, kind, "gate", **ruling, **waiting)
        return reread(lease, call)


def _waiting_again(call: Call) -> dict[str, Any]:
    # Once the graph has made the call, it is the gate that waits, and not the graph's own step.
    waiting = {"status": Status.PENDING, "interrupt": None if call.step else call.interrupt_id}
    return waiting | {"decided_at": None, "approvals": None, "revision": F("revision") + 1}


def update(lease: Lease, calls: Collection[Call], **values: Any) -> None:
    """For what the ledger notes about a call, which no person needs to hear of."""
    with holding(lease):
        Call.objects.filter(id__in=[call.id for call in calls]).update(**values)
    for call in calls:
        vars(call).update(values)


def reread(lease: Lease, call: Call) -> Call:
    with holding(lease):
        return Call.objects.detailed().get(id=call.id)


def close_open_calls(run_id: UUID, **signal: Any) -> None:
    """Of a run that has stopped."""
    withdraw(Call.objects.filter(run=run_id), "system")
    cut_off(run_id)


def withdraw(calls: QuerySet[Call], actor: str) -> None:
    """Those that are pending, in a transaction that has locked their run."""
    pending = calls.filter(status=Status.PENDING)
    _change(pending, Status.CANCELLED, actor, **_stopped(Status.CANCELLED))


def cut_off(run_id: UUID) -> None:
    """Nobody will learn how the calls that were running have ended."""
    started = Call.objects.filter(run=run_id, execution=Execution.STARTED)
    _change(started, Execution.UNKNOWN, "system", execution=Execution.UNKNOWN)


def show_whether_waiting(lease: Lease, on: Collection[UUID] | None = None) -> None:
    """Shows the run as waiting, although its holder keeps the lease, while calls wait in place.

    `on` names the calls for which all its work has stopped. By default, any pending one does.
    """
    run = lease.run
    with holding(lease, exclusive=True):
        pending = Call.objects.filter(run=run.id, status=Status.PENDING)
        waits = pending.exists() if on is None else 0 < len(on) == pending.filter(id__in=on).count()
        status = RunStatus.WAITING if waits else RunStatus.RUNNING
        # To have come this far is progress, however often its worker restarts while it waits.
        change = {"status": status, "alive": run.alive, "crashes": Least("crashes", 1), "deaths": 0}
        if Run.objects.filter(id=run.id).exclude(status=status).update(**change):
            events.publish("run", run.id, run.agent_id, status=str(status))


def _stopped(status: Status) -> dict[str, Any]:
    return {"status": status, "decided_at": Coalesce("decided_at", Now())}


def _change(calls: QuerySet[Call], kind: str, actor: str, **values: Any) -> None:
    """In a transaction that has locked the run."""
    if ids := list(calls.select_for_update(no_key=True).values_list("id", flat=True)):
        changed = Call.objects.filter(id__in=ids)
        changed.update(**values)
        for call in changed.only("run", "agent", "name", "status", "execution", "ruling"):
            audit.record(f"call.{kind}", actor=actor, subject=str(call.id))
            publish(call)
