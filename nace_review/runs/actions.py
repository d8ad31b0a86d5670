"""Starting, cancelling and retrying runs."""

from __future__ import annotations

import re
from typing import Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.values import same
from nace_review import db
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.accounts.roles import Role
from nace_review.agents.inputs import graph_input, require_context, words_of
from nace_review.agents.models import Agent, AgentKind
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.runs import access, events
from nace_review.runs.leases import SQL, stop_run
from nace_review.runs.models import ACTIVE, Run, RunStatus, Thread, new_id
from nace_review.runs.signals import reopened
from nace_review.runs.wake import wake

THREAD_ID = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")


def start_run(
    agent: Agent,
    sent: Any,
    *,
    acting_user: Actor,
    thread_id: str | None = None,
    context: Any = None,
    idempotency_key: str | None = None,
) -> Run:
    """Queues a run. With a key that the actor has used, gives that run back instead."""
    require_may_start(agent, acting_user)
    if thread_id is not None and not THREAD_ID.fullmatch(thread_id):
        raise Invalid({"thread_id": "Use 1 to 200 characters, and no control characters."})
    if idempotency_key is not None and not 0 < len(idempotency_key) <= 200:
        raise Invalid({"Idempotency-Key": "Use 1 to 200 characters."})
    require_context(agent, context)
    given = graph_input(agent, sent)
    run = Run(
        agent=agent,
        thread_id=thread_id or str(new_id()),
        input=given,
        context=context,
        said=words_of(sent),
        starter_id=acting_user.id,
        started_by=acting_user.name,
        idempotency_key=idempotency_key,
    )
    thread = Thread(id=run.thread_id, agent=agent, owner_id=acting_user.id)
    try:
        if thread_id is None and idempotency_key is None:
            db.query(SQL.start, [db.as_json(thread), db.as_json(run)])
        else:
            _join_thread(thread, run, acting_user)
    except IntegrityError:
        return _earlier_run(run, thread_id)
    wake(run.id)
    return run


def follow_up(earlier: Run, text: str) -> Run:
    """Gives a thread a notice, which is not the user's words. The caller checks who may.

    The new run keeps the starter and the context, so that rules and access stay as they were.
    """
    agent = earlier.agent
    if earlier.outside:
        raise Conflict("An outside process made this run, so it must try again by itself.")
    agent.require_enabled()
    notice = {"role": "user", "content": text, "lc_source": "nace_review"}
    try:
        given = graph_input(agent, {"messages": [notice]})
    except Invalid:
        raise Conflict("This agent takes no message, so start it again with its input.") from None
    run = Run(agent=agent, thread_id=earlier.thread_id, input=given, context=earlier.context)
    run.starter_id, run.started_by = earlier.starter_id, earlier.started_by
    run.end_user = earlier.end_user
    try:
        _join_thread(Thread(id=run.thread_id, agent=agent), run, SYSTEM)
    except IntegrityError:
        return _earlier_run(run, run.thread_id)
    wake(run.id)
    return run


def require_may_start(agent: Agent, actor: Actor) -> None:
    actor.require("Starting a run", Role.DEVELOPER)
    if agent.kind == AgentKind.OUTSIDE:
        raise Invalid({"agent": f"{agent.slug} runs outside. Start it with `nace-review run`."})
    agent.require_enabled()


@transaction.atomic
def _join_thread(wanted: Thread, run: Run, actor: Actor) -> None:
    Thread.objects.bulk_create([wanted], ignore_conflicts=True)
    thread = Thread.objects.select_for_update(no_key=True).get(id=wanted.id)
    if thread.owner_id != actor.id and not actor.is_operator:
        raise Forbidden("That thread is someone else's.")
    if thread.agent_id not in (None, run.agent_id):
        raise Invalid({"thread_id": "That thread belongs to another agent."})
    if thread.purged_at:
        raise Conflict("That thread's content has passed its retention. Start a new thread.")
    if thread.deleted_at:
        raise Conflict("That thread was deleted. Start a new thread.")
    run.save(force_insert=True)
    changes = {"agent": run.agent_id, "state": None, "updated_at": timezone.now()}
    Thread.objects.filter(id=thread.id).update(**changes)


def _earlier_run(run: Run, thread_id: str | None) -> Run:
    """After a constraint refused `run`: the run that it repeats, or the reason."""
    repeats = Run.objects.filter(started_by=run.started_by, idempotency_key=run.idempotency_key)
    if run.idempotency_key and (first := repeats.first()):
        asked = [run.agent_id, run.starter_id, thread_id or first.thread_id, run.input, run.context]
        had = [first.agent_id, first.starter_id, first.thread_id, first.input, first.context]
        if not same(asked, had):
            raise Invalid({"Idempotency-Key": "This key was used for another request."})
        return first
    busy = Run.objects.filter(thread_id=run.thread_id, status__in=ACTIVE).first()
    if busy and busy.status == RunStatus.WAITING:
        raise Conflict(
            f"The thread is waiting for a person to answer run {busy.id}. "
            "Answer or cancel it first."
        )
    raise Conflict("The thread is busy with another run. Wait for it, or cancel it.")


@transaction.atomic
def cancel_run(run_id: UUID, *, acting_user: Actor) -> Run:
    """Withdraws the run's cards and stops its work. A run that has ended stays as it is."""
    run = _own_run(run_id, acting_user)
    if run.active:
        stop_run(run, RunStatus.CANCELLED, error=f"Cancelled by {acting_user.name}.")
        audit.record("run.cancelled", actor=acting_user.name, subject=str(run.id))
    return run


@transaction.atomic
def retry_run(run_id: UUID, *, acting_user: Actor) -> Run:
    """Queues a failed run again. It goes on from its last checkpoint, under the same ledger."""
    run = _own_run(run_id, acting_user)
    require_may_start(run.agent, acting_user)
    thread = Thread.objects.select_for_update(no_key=True).get(id=run.thread_id)
    if run.outside:
        raise Conflict("An outside process made this run, so no worker can retry it.")
    if run.status != RunStatus.FAILED:
        raise Conflict(f"Only a failed run can be retried. This one is {run.status}.")
    if thread.purged_at or thread.deleted_at or thread.runs.filter(id__gt=run.id).exists():
        raise Conflict("The thread has moved on since this run, so it can't be retried.")
    run.status, run.queued_at, run.finished_at = RunStatus.QUEUED, timezone.now(), None
    run.error = run.traceback = ""
    run.retried_at = Now()
    run.crashes = run.deaths = run.steps = 0
    run.worked_seconds = 0
    run.lease = None
    run.save()
    run.refresh_from_db(fields=["retried_at"])
    reopened.send(Run, run_id=run.id)
    audit.record("run.retried", actor=acting_user.name, subject=str(run.id))
    events.publish("run", run.id, run.agent_id, status=str(run.status))
    wake(run.id)
    return run


def _own_run(run_id: UUID, actor: Actor) -> Run:
    run = access.visible_runs(actor).select_for_update(no_key=True).filter(id=run_id).first()
    if run is None:
        raise NotFound("There is no such run.")
    if not access.owns(actor, run):
        raise Forbidden("Only an operator, or whoever started a run, may do that.")
    return run
