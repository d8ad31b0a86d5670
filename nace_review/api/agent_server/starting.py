"""Starting and cancelling a client's runs. Call these on a database thread."""

from __future__ import annotations

from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.interrupts import InterruptKind
from gate.process.client.request import ClientRequest
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.graph_ids import graph_id
from nace_review.agents.inputs import graph_input, require_context, words_of
from nace_review.agents.models import Agent
from nace_review.api.agent_server import finding, shapes
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.finding import SQL
from nace_review.api.agent_server.wire import checked
from nace_review.api.models import Assistant
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Invalid, NotFound, ReviewError
from nace_review.ledger import client_answers, undone
from nace_review.runs import events
from nace_review.runs.actions import require_may_start
from nace_review.runs.leases import stop_run
from nace_review.runs.models import Interrupt, InterruptStatus, Run, RunStatus, Thread, new_id
from nace_review.runs.wake import wake
from nace_review.schemas import require_json
from nace_review.streams import log
from nace_review.streams.models import ClientRun, EndReason

_MODES = {"messages-tuple": "messages", "lifecycle": "tasks"}  # what LangGraph streams for each
_KEPT_OPTIONS = {"stream_mode", "stream_subgraphs", "multitask_strategy", "on_disconnect"}
_HELD = "A call of this thread waits for a reviewer, and only a reviewer can decide it."


def thread_topic(thread_id: str) -> str:
    return f"thread {thread_id}"


def start(permit: Permit, thread_id: str | None, sent: shapes.RunCreate) -> ClientRun:
    """With no thread, the run gets one of its own."""
    assistant = finding.assistant(permit, sent.assistant_id)
    require_may_start(assistant.agent, permit.actor)
    own = ClientRun(assistant_id=assistant.id, metadata=sent.metadata)
    own.options = sent.model_dump(include=_KEPT_OPTIONS)
    own.start_after += timedelta(seconds=sent.after_seconds)
    fields = _fields_of_run(permit, assistant, sent, own.id)
    with transaction.atomic():
        thread = _thread_for(permit, thread_id, sent)
        own.thread, active, run = thread, _lock(thread, assistant.agent), None
        for slug, seen in permit.route_threads.items():
            if not Thread.objects.filter(seen, id=thread.id).exists():
                fields["request"]["routes"][slug] = {"refusal": "Its agent can't use this thread."}
        if sent.where:
            fields["request"]["checkpoint"] = _unless_latest(thread, sent.where)
        if not _resumes(own, fields, active, permit.actor):
            busy = active["queued"] or (active["id"] and not active["interrupted"])
            if busy and sent.multitask_strategy != "enqueue":
                _make_way(thread, sent.multitask_strategy, permit.actor)
                busy = False
            if busy or sent.after_seconds:
                own.unstarted = fields
            else:
                own.run = run = _next_run(thread, own.id, fields, active)
        names = {"graph_id": graph_id(assistant.agent), "assistant_id": assistant.id}
        _add(thread, assistant.agent, names, run, own)
        events.notify(thread_topic(thread.id))
    return own


def check(permit: Permit, thread_id: str | None, sent: shapes.RunCreate) -> str:
    """Raises as `start` would, but starts nothing. Gives the id of the assistant."""
    assistant = finding.assistant(permit, sent.assistant_id)
    require_may_start(assistant.agent, permit.actor)
    _fields_of_run(permit, assistant, sent, new_id())
    if thread_id is not None:
        _lock(finding.thread(permit, thread_id), assistant.agent)
    return assistant.id


@transaction.atomic
def update_state(
    permit: Permit, thread: Thread, supersteps: list[Any], where: dict[str, Any]
) -> Run:
    """By a run, since a graph's code takes part in it, and so that it is on the record."""
    require_json(supersteps, "values")
    agent = thread.agent or finding.agent_named(str(thread.metadata.get("graph_id", "")))
    if agent is None:
        raise ReviewError("The thread has no graph yet. Start a run on it, or give it a graph_id.")
    permit.require_served(agent)
    require_may_start(agent, permit.actor)
    active = _lock(thread, agent)
    if active["id"] and not active["interrupted"]:
        raise Conflict("The thread is busy, or a call of it waits for a reviewer. Cancel its run.")
    request = ClientRequest(supersteps=supersteps, checkpoint=_unless_latest(thread, where))
    context = thread.runs.order_by("-id").values_list("context", flat=True).first()
    fields = _fields_of_any_run(permit, agent, request) | {"context": context}
    run = _next_run(thread, new_id(), fields, active)
    _add(thread, agent, {}, run)
    return run


@transaction.atomic
def cancel(own: ClientRun, actor: Actor, *, rollback: bool, reason: str | None = None) -> None:
    """One that has ended stays as it is. A rollback takes it out of the thread's state."""
    db.query(SQL.lock, [own.thread_id])
    rows = ClientRun.objects.filter(id=own.id)
    if rows.exclude(unstarted=None).update(unstarted=None, ending=_ending(rollback)):
        events.notify(log.topic(own.id))
    else:
        (found,) = finding.progress(own)
        if found["ending"] or not _stop(found["run_id"], actor.name, rollback):
            return
    rows.update(cancel_reason=reason)
    own.cancel_reason = reason
    _start_next(own.thread_id)


@transaction.atomic
def cancel_all(thread: Thread, actor: Actor) -> None:
    db.query(SQL.lock, [thread.id])
    _make_way(thread, "interrupt", actor)


def start_due() -> None:
    """Starts the runs whose turn or time has come."""
    for row in db.query(SQL.due):
        start_next(row["thread_id"])


@transaction.atomic
def start_next(thread_id: str) -> None:
    db.query(SQL.lock, [thread_id])
    _start_next(thread_id)


def _start_next(thread_id: str) -> None:
    for active in db.query(SQL.active, [thread_id]):
        due = ClientRun.objects.filter(thread=thread_id, start_after__lte=Now())
        own = due.exclude(unstarted=None).select_related("thread").order_by("id").first()
        if own and own.unstarted and (active["interrupted"] or not active["id"]):
            if Agent.objects.filter(id=own.unstarted["agent_id"], enabled=True).exists():
                own.run = _next_run(own.thread, own.id, own.unstarted, active)
                own.run.save(force_insert=True)
                wake(own.run.id)
            else:
                own.ending, own.cancel_reason = EndReason.INTERRUPTED, "Its agent was disabled."
            own.unstarted = None
            own.save()
            events.notify(log.topic(own.id))


def _fields_of_any_run(permit: Permit, agent: Agent, request: ClientRequest) -> dict[str, Any]:
    starter = {"starter_id": permit.actor.id, "started_by": permit.actor.name}
    return {"agent_id": agent.id, "request": asdict(request), **starter, **permit.run_fields}


def _fields_of_run(
    permit: Permit, assistant: Assistant, sent: shapes.RunCreate, stream: UUID
) -> dict[str, Any]:
    agent, own = assistant.agent, assistant.config
    command = sent.command.model_dump(exclude_none=True) if sent.command else None
    if command and sent.input not in (None, {}):
        raise Invalid({"command": "Send an input or a command, not both."})
    config = sent.config.over(own)
    config["metadata"] = config.get("metadata", {}) | sent.metadata
    config["metadata"] |= {"assistant_id": assistant.id, "graph_id": graph_id(agent)}
    require_json(config, "config")
    require_json(command, "command")
    # As on any Agent Server, a field of the context may also come as a configurable,
    # and one that the graph lacks is dropped.
    named = (agent.context_schema or {}).get("properties", {})
    stored, now = (
        {name: value for name, value in each.items() if name in named}
        for each in (own.get("configurable", {}), sent.config.configurable)
    )
    context = stored | assistant.context | now | (sent.context or {})
    if named and (agent.context_schema or {}).get("additionalProperties") is False:
        context = {name: value for name, value in context.items() if name in named}
    require_context(agent, context or None)
    given = None if command or sent.input is None else graph_input(agent, _known(agent, sent.input))
    request = ClientRequest(
        stream=str(stream),
        modes=list(dict.fromkeys(_MODES.get(mode, mode) for mode in sent.stream_mode)),
        subgraphs=sent.stream_subgraphs or "lifecycle" in sent.stream_mode,
        config=config,
        command=command or None,
        routes=permit.routes,
    )
    request = replace(request, **sent.model_dump(include={"interrupt_before", "interrupt_after"}))
    said = [] if given is None else words_of(sent.input)
    own_fields = {"input": given, "context": context or None, "said": said}
    return _fields_of_any_run(permit, agent, request) | own_fields


def _known(agent: Agent, sent: Any) -> Any:
    """LangGraph ignores fields that a graph lacks, and chat front ends count on it."""
    schema = agent.input_schema or {}
    if not isinstance(sent, dict) or schema.get("additionalProperties") is not False:
        return sent
    return {name: v for name, v in sent.items() if name in schema.get("properties", ())} or sent


def _thread_for(permit: Permit, thread_id: str | None, sent: shapes.RunCreate) -> Thread:
    if thread_id is None:
        made = new_thread(permit, None, sent.metadata, temporary=sent.on_completion == "delete")
        assert made
        return made
    if sent.if_not_exists == "create":
        key = checked({"thread_id": thread_id}, shapes.NewThread).thread_id
        made = new_thread(permit, key, sent.metadata)
        if made and not permit.grant:  # an end user's filter may leave out even their new thread
            return made
    return finding.thread(permit, thread_id)


def new_thread(
    permit: Permit, thread_id: str | None, metadata: Any, **fields: Any
) -> Thread | None:
    """None if there is one with that id."""
    made = Thread(thread_id or str(new_id()), metadata=metadata, **permit.owner, **fields)
    return made if db.query(SQL.new_thread, [db.as_json(made)]) else None


def _lock(thread: Thread, agent: Agent) -> dict[str, Any]:
    """Gives its active run's `id`, whether that is `interrupted`, and whether any is `queued`."""
    db.query(SQL.lock, [thread.id])
    for active in db.query(SQL.active, [thread.id]):
        if active["agent_id"] not in (None, agent.id):
            raise Conflict("That thread belongs to another graph. Start a new thread.")
        return active
    raise NotFound("The thread was not found.")


def _add(
    thread: Thread, agent: Agent, metadata: Any, run: Run | None, own: ClientRun | None = None
) -> None:
    rows = {"run": db.as_json(*filter(None, [run])), "client_run": db.as_json(*filter(None, [own]))}
    about = {"thread": thread.id, "agent": agent.id, "metadata": log.dumps(metadata)}
    if not db.query(SQL.add, rows | about):
        raise Conflict("That thread's content has passed its retention. Start a new thread.")
    if run:
        wake(run.id)


def checkpoint(thread: Thread, where: dict[str, Any]) -> dict[str, Any] | None:
    place = {"namespace": where.get("checkpoint_ns", ""), "id": where.get("checkpoint_id")}
    return next(iter(db.query(SQL.checkpoint, {"thread": thread.id, **place})), None)


def _unless_latest(thread: Thread, where: dict[str, Any]) -> dict[str, Any] | None:
    if not where:
        return None
    if not (found := checkpoint(thread, where)):
        raise NotFound("The thread has no such checkpoint.")
    return None if found["latest"] else where


def _next_run(thread: Thread, key: UUID, fields: dict[str, Any], active: dict[str, Any]) -> Run:
    """Unsaved. A run that waits for its graph's own interrupt gives way, as it has ended for its
    client."""
    if active["interrupted"]:
        _stop(active["id"], fields["started_by"], rollback=False)
    run = Run(id=key, thread_id=thread.id, **fields)
    where = fields["request"]["checkpoint"]
    retraces = where or run.input is None  # it takes up a step that may have run before
    if retraces and (base := checkpoint(thread, where or {})):
        run.undoes = (
            undone.writes_since([thread.id, *(thread.copied_from or ())], base["at"]) or None
        )
    return run


def _resumes(own: ClientRun, fields: dict[str, Any], active: dict[str, Any], actor: Actor) -> bool:
    """Answers the active run's interrupts, if that is what the client asks for."""
    request = fields["request"]
    resume = (request["command"] or {}).get("resume")
    goes_on = fields["input"] is None and not request["command"]
    if not active["id"] or request["checkpoint"] or not (goes_on or resume is not None):
        return False
    run = (
        Run.objects.select_for_update(no_key=True).only("status", "started_by").get(id=active["id"])
    )
    pending = list(run.interrupts.filter(status=InterruptStatus.PENDING))
    stops = [each for each in pending if each.kind == InterruptKind.BREAKPOINT]
    if goes_on and not stops:
        return False
    if not pending:
        waits = run.status == RunStatus.WAITING
        raise Conflict(_HELD if waits else "The thread is busy, and has no interrupt to resume.")
    answers = dict.fromkeys(stops) if stops else _answers(pending, resume)
    client_answers.answer(answers, by=actor.name)
    rest = {name: v for name, v in (request["command"] or {}).items() if name != "resume"}
    before = Run.objects.values_list("request", flat=True).get(id=run.id) or {}
    config = before.get("config", {}) | request["config"]
    for first in finding.others_runs(id=run.id):  # it was not a client that started it
        first.save()
    # A desk's agents keep what the run started with, unless a handler now refuses them.
    now = request["routes"] or {}
    refused = {slug: route for slug, route in now.items() if "refusal" in route}
    routes = now | (before.get("routes") or {}) | refused or None
    changes = {"request": request | {"command": rest or None, "config": config, "routes": routes}}
    if run.started_by == actor.name:  # an end user's tokens may have been renewed meanwhile
        changes["end_user"] = fields.get("end_user")
    Run.objects.filter(id=run.id).update(**changes)
    earlier = ClientRun.objects.filter(thread=own.thread_id, run=run.id, ending="")
    for key in earlier.values_list("id", flat=True):
        events.notify(log.topic(key))
    earlier.update(ending=EndReason.INTERRUPTED)
    own.run_id = run.id
    return True


def _answers(pending: list[Interrupt], resume: Any) -> dict[Interrupt, Any]:
    by_key = {each.key: each for each in pending}
    if isinstance(resume, dict) and resume and all(map(is_interrupt_id, resume)):
        if unknown := resume.keys() - by_key.keys():
            raise Conflict(f"No interrupt {min(unknown)} waits for an answer.")
        return {by_key[key]: value for key, value in resume.items()}
    if len(pending) > 1:
        fault = f"Several interrupts wait, so answer them by id: {', '.join(by_key)}."
        raise Invalid({"command.resume": fault})
    return {pending[0]: resume}


def is_interrupt_id(key: str) -> bool:
    return len(key) == 32 and not key.strip("0123456789abcdef")


def _make_way(thread: Thread, strategy: str, actor: Actor) -> None:
    if strategy == "reject":
        raise Conflict(
            "The thread is busy with another run. Wait for it, or use another multitask_strategy."
        )
    rollback = strategy == "rollback"
    unstarted = thread.client_runs.exclude(unstarted=None)
    for key in unstarted.values_list("id", flat=True):
        events.notify(log.topic(key))
    unstarted.update(unstarted=None, ending=_ending(rollback))
    for active in db.query(SQL.active, [thread.id]):
        _stop(active["id"], actor.name, rollback)


def _ending(rollback: bool) -> EndReason:
    return EndReason.DELETED if rollback else EndReason.INTERRUPTED


def _stop(run_id: UUID | None, by: str, rollback: bool) -> bool:
    """Its cards are withdrawn. Its calls stay in the ledger, also after a rollback."""
    run = Run.objects.select_for_update(no_key=True).filter(id=run_id).first() if run_id else None
    if run is None or not run.active:
        return False
    stop_run(
        run, RunStatus.CANCELLED, error=f"{'Rolled back' if rollback else 'Cancelled'} by {by}."
    )
    audit.record("run.rolled_back" if rollback else "run.cancelled", actor=by, subject=str(run.id))
    if rollback:
        db.query(SQL.roll_back, {"thread": run.thread_id, "run": str(run.id)})
        ran = undone.writes_since([run.thread_id], run.created_at)
        Run.objects.filter(id=run.id).update(undoes=[*(run.undoes or ()), *ran] or None)
        ClientRun.objects.filter(thread=run.thread_id, run=run.id).update(ending=EndReason.DELETED)
        Thread.objects.filter(id=run.thread_id).update(state=None, updated_at=timezone.now())
    return True
