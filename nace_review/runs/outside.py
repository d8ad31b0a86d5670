"""The run of an outside process. The process holds its lease, and renews it over HTTP."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.values import digest
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent, AgentKind
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.runs import events, leases
from nace_review.runs.models import Run, RunStatus, Thread, new_id
from nace_review.runs.signals import reopened
from nace_review.schemas import require_json

TOOL_TIME = timedelta(hours=1)  # for which a silent thread may still be running a tool


@dataclass
class ProcessLease(leases.Lease):
    """A card waits no longer than its process will, whatever the policy allows."""

    timeout: float | None = None

    def wait_at_most(self, seconds: float | None) -> None:
        self.timeout = seconds
        if seconds is not None and seconds < self.policy.deadline_seconds:
            self.policy = self.policy.model_copy(update={"deadline_seconds": seconds})

    def refresh(self) -> None:
        super().refresh()
        self.wait_at_most(self.timeout)


def own_agent(*, acting_user: Actor) -> Agent:
    agent = Agent.objects.filter(slug=acting_user.agent, kind=AgentKind.OUTSIDE).first()
    if agent is None:
        raise Conflict(f"No outside agent is registered as {acting_user.agent}.")
    agent.require_enabled()
    return agent


def open_run(
    key: str | None,
    program: str,
    *,
    gateway: bool = False,
    thread: str = "",
    process: str | None = None,
    context: Any = None,
    agent: Agent | None = None,
    acting_user: Actor,
) -> Run:
    """With a key that the agent has used, gives that run back instead.

    `agent` is for this server's own MCP gateway, whose agents are not outside ones.
    `thread` is the program's own name for a conversation, whose run may rest between its calls.
    """
    require_json(context, "context")
    if not isinstance(context, dict | None):
        raise Invalid({"context": "Send an object."})
    agent, run_id = agent or own_agent(acting_user=acting_user), new_id()
    about = {name: value for name, value in (("gateway", gateway), ("thread", thread)) if value}
    # See `conversation_of` and `Run.conversation_in_process`.
    shared = f"{digest(agent.id, thread)[:20]}.{digest(process)[:20]}-" if thread else ""
    thread_id = f"{shared}{run_id}"
    try:
        with transaction.atomic():
            run = Run.objects.create(
                id=run_id,
                agent=agent,
                thread=Thread.objects.create(id=thread_id, agent=agent),
                status=RunStatus.RUNNING,
                outside=True,
                input={"program": program} | about,
                context=context,
                started_by=acting_user.name,
                idempotency_key=key,
                lease=uuid4(),
                lease_until=timezone.now() + timedelta(seconds=settings.LEASE_SECONDS),
            )
    except IntegrityError:
        run = Run.objects.get(started_by=acting_user.name, idempotency_key=key)
        if thread and run.lapsed:
            _revive(run)
        return run
    events.publish("run", run.id, agent.id, status="running")
    return run


def own_lease(run_id: UUID, *, acting_user: Actor) -> ProcessLease:
    """The lease of one of the agent's runs, which may have ended."""
    rows = db.query(leases.SQL.of_process, [run_id, acting_user.agent])
    if not rows:
        raise NotFound("There is no such run.")
    return ProcessLease.from_row(rows[0])


def renew(lease: ProcessLease) -> None:
    """A process that was only asleep, or cut off, gets its run back. Its cards stay withdrawn."""
    if leases.renew([lease]):
        return
    run = lease.run
    _revive(run)
    run.refresh_from_db(fields=["status", "error"])
    if not run.active:
        raise Conflict(f"This run has ended. {run.error}".strip())


@transaction.atomic
def _revive(run: Run) -> None:
    """Only a run that lapsed, and not once its agent is disabled or its content is purged."""
    runs = Run.objects.filter(id=run.id)
    # The lock comes first, so that the next statement sees a purge that it waited for.
    lapsed = runs.filter(lapsed=True).select_for_update(no_key=True).exists()
    if lapsed and runs.filter(agent__enabled=True, thread__purged_at=None).exists():
        until = Now() + timedelta(seconds=settings.LEASE_SECONDS)
        runs.update(
            status=RunStatus.RUNNING, lapsed=False, error="", finished_at=None, lease_until=until
        )
        reopened.send(Run, run_id=run.id)
        events.publish("run", run.id, run.agent_id, status="running")


@transaction.atomic
def end(lease: ProcessLease, exit_code: int) -> None:
    """A negative code is the signal that ended the process. Its cards are withdrawn."""
    run = Run.objects.select_for_update(no_key=True).get(id=lease.run.id)
    if run.lapsed:
        _revive(run)
    if exit_code == 0:
        leases.stop_run(run, RunStatus.SUCCEEDED)
    else:
        how = f"exited with {exit_code}" if exit_code > 0 else f"was ended by signal {-exit_code}"
        leases.stop_run(run, RunStatus.FAILED, error=f"Its process {how}.")


def end_lapsed() -> None:
    """A thread's run that fell silent between its calls has only come to rest."""
    lapsed = Run.objects.filter(outside=True, lease_until__lt=Now())
    if lapsed.exists():
        with transaction.atomic():
            for run in lapsed.select_for_update(no_key=True, skip_locked=True)[:1000]:
                _end_silent(run)


def _end_silent(run: Run) -> None:
    calls = run.calls.all()
    may_rest = "thread" in (run.input or {}) and not calls.filter(status="pending").exists()
    if may_rest and not calls.filter(execution="started").exists():
        leases.stop_run(run, RunStatus.SUCCEEDED)
    elif may_rest and run.lease_until and timezone.now() - run.lease_until < TOOL_TIME:
        return
    else:
        leases.stop_run(run, RunStatus.FAILED, error="Its process stopped answering.")
    Run.objects.filter(id=run.id).update(lapsed=True)
