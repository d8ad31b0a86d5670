"""All that an agent's token can do: submit that agent's calls, and read their answers."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from ninja import Query, Router

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Next, Outcome, Status
from gate.core.messages import output_from
from gate.core.text import printable
from nace_review import db
from nace_review.accounts import links
from nace_review.accounts.actor import Actor
from nace_review.api.auth import AgentToken, AgentTokenWhileWaiting, ApiRequest
from nace_review.api.outside import shapes
from nace_review.api.outside.ledger import NOW, ProcessLedger, read_conversation, submit
from nace_review.api.v1.shapes import answers
from nace_review.api.wire import read_body, reply, takes
from nace_review.errors import Invalid
from nace_review.ledger.decisions import expire_overdue
from nace_review.runs import events, outside
from nace_review.runs.models import RunStatus
from nace_review.schemas import require_json

# Calls wait for the judge here, so that a slow judge takes no thread from the pages.
_judging = ThreadPoolExecutor(64, "outside")


router = Router(tags=["Outside agents"], auth=AgentToken())
Change = Callable[[ProcessLedger, Entry], Any]  # gives a coroutine, if there is anything to do
_RUN = "/outside/runs/{run}"
_CALL = _RUN + "/calls/{call}"
_ANSWER = answers(shapes.Answer, 200, 409)


def _renewed(actor: Actor, run: UUID) -> outside.ProcessLease:
    lease = outside.own_lease(run, acting_user=actor)
    outside.renew(lease)
    return lease


def _answer(entry: Entry, notice: str = "") -> HttpResponse:
    shown = {name: getattr(entry, name, notice) for name in shapes.Answer.model_fields}
    return reply(shown | {"verdict": entry.verdict and entry.verdict.summary()})


def _notice(request: HttpRequest, name: str, call_id: str, seconds: float) -> str:
    link = links.address(request) + reverse("inbox:card", args=[call_id])
    return (
        f"nace-review: {printable(name)} needs approval, and waits up to {seconds:g} s.\n"
        f"  call     {call_id}\n"
        f"  review   {link}\n"
        f"  approve  nace-review approvals approve {call_id}\n"
        f"  deny     nace-review approvals deny {call_id} --reason TEXT"
    )


@router.get("/outside/agent", response=answers(shapes.Holder, 200, 409))
def whose_token(request: ApiRequest) -> HttpResponse:
    return reply({"agent": outside.own_agent(acting_user=request.auth).slug})


@router.post(
    "/outside/runs",
    response=answers(shapes.Opened, 201, 409),
    openapi_extra=takes(shapes.NewProcess),
)
def open_run(request: ApiRequest) -> HttpResponse:
    body = read_body(request, shapes.NewProcess)
    run = outside.open_run(body.key, body.program, acting_user=request.auth)
    return reply({"id": run.id, "heartbeat_seconds": settings.LEASE_SECONDS / 5}, 201)


@router.post(_RUN + "/heartbeat", response=answers(dict, 200, 409))
def heartbeat(request: ApiRequest, run: UUID) -> HttpResponse:
    """Without these the run ends, and its cards are withdrawn."""
    _renewed(request.auth, run)
    return reply({})


@router.post(_RUN + "/end", response=answers(dict), openapi_extra=takes(shapes.Ending))
def end_run(request: ApiRequest, run: UUID) -> HttpResponse:
    lease = outside.own_lease(run, acting_user=request.auth)
    outside.end(lease, read_body(request, shapes.Ending).exit_code)
    return reply({})


@router.post(
    _RUN + "/calls/wait",
    auth=AgentTokenWhileWaiting(),
    response=_ANSWER,
    openapi_extra=takes(shapes.NewCall),
)
async def submit_call(request: ApiRequest, run: UUID) -> HttpResponse:
    """Waits for the ruling, but not for a person. An allowed call comes back started."""
    lease = await db.offload(_renewed, request.auth, run)
    return await asyncio.wrap_future(_judging.submit(_submit, request, lease))


def _submit(request: ApiRequest, lease: outside.ProcessLease) -> HttpResponse:
    outside.require_enabled(lease.run.agent)
    body = read_body(request, shapes.NewCall)
    for field, value in (("args", body.args), ("schema", body.args_schema)):
        require_json(value, field)
        if not isinstance(value, dict):
            raise Invalid({field: "Send an object."})
    if not isinstance(body.args_schema.get("properties", {}), dict):
        raise Invalid({"schema.properties": "Send an object."})
    facts = {name: value for name, value in body if name in Call.__slots__}
    call = Call(**facts, schema=body.args_schema, in_place=True)
    lease.wait_at_most(body.timeout)
    entry = submit(lease, call, read_conversation(body.messages))
    if entry.status is not Status.PENDING:
        return _answer(entry)
    return _answer(entry, _notice(request, call.name, entry.id, lease.policy.deadline_seconds))


@router.get(_CALL + "/wait", auth=AgentTokenWhileWaiting(), response=_ANSWER)
async def wait_for_decision(
    request: ApiRequest, run: UUID, call: UUID, asked: Query[shapes.Waiting]
) -> HttpResponse:
    """Answers when the call is no longer pending, or else after `seconds`."""
    entry = await events.poll(
        run,
        lambda: db.offload(_look, request.auth, run, call),
        lambda event: event.get("id") == str(call),
        asked.seconds,
    )
    return _answer(entry)


def _look(actor: Actor, run: UUID, call: UUID) -> tuple[Entry, float]:
    """Renews nothing: a proxy may keep this request open after its process has gone."""
    ledger, entry = ProcessLedger.about(outside.own_lease(run, acting_user=actor), call)
    if entry.status is not Status.PENDING:
        if ledger.lease.run.status == RunStatus.WAITING:
            ledger.complete(ledger.show_whether_waiting(NOW))
        return entry, 0
    expires_in = ((ledger.row(entry).deadline or timezone.now()) - timezone.now()).total_seconds()
    if expires_in <= 0:
        expire_overdue()
    return entry, max(expires_in, 0.05)


def _change(request: ApiRequest, run: UUID, call: UUID, change: Change) -> HttpResponse:
    ledger, entry = ProcessLedger.about(outside.own_lease(run, acting_user=request.auth), call)
    if work := change(ledger, entry):
        ledger.complete(work)
    changed = ledger.entry(ledger.row(entry))
    if (entry.next is Next.WAIT) != (changed.next is Next.WAIT):
        ledger.complete(ledger.show_whether_waiting(NOW))
    return _answer(changed)


@router.post(_CALL + "/start", response=_ANSWER)
def start_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Run the tool only if `execution` comes back as `started`. Asking again changes nothing."""

    def start(ledger: ProcessLedger, entry: Entry) -> Any:
        due = entry.next is Next.START and entry.execution is not Execution.UNKNOWN
        return due and ledger.start(NOW, entry, ledger.row(entry).final_args)

    return _change(request, run, call, start)


@router.post(_CALL + "/finish", response=_ANSWER, openapi_extra=takes(shapes.Finished))
def finish_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    def finish(ledger: ProcessLedger, entry: Entry) -> Any:
        body = read_body(request, shapes.Finished)
        output = output_from(body.result) if body.execution in ("succeeded", "failed") else None
        return ledger.finish(NOW, entry, Outcome(Execution(body.execution), output=output))

    return _change(request, run, call, finish)


@router.post(_CALL + "/refuse", response=_ANSWER, openapi_extra=takes(shapes.Refusal))
def refuse_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Blocks an approved call whose tool would not take the arguments, unless it has run."""

    def block(ledger: ProcessLedger, entry: Entry) -> Any:
        reason = read_body(request, shapes.Refusal).reason
        return entry.next is not Next.REPLAY and ledger.block(NOW, entry, reason)

    return _change(request, run, call, block)


@router.post(_CALL + "/return", response=_ANSWER, openapi_extra=takes(shapes.ReturnedEdit))
def return_edit(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Puts an edit that the tool does not take back on its card. The call is pending again."""

    def give_back(ledger: ProcessLedger, entry: Entry) -> Any:
        return ledger.return_edit(NOW, entry, read_body(request, shapes.ReturnedEdit).faults)

    return _change(request, run, call, give_back)


@router.post(_CALL + "/abandon", response=_ANSWER)
def abandon_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """The work that made this call has failed since, so the tool's next call needs a person."""
    return _change(request, run, call, lambda ledger, entry: ledger.abandon(NOW, [entry.id]))


@router.post(_CALL + "/withdraw", response=_ANSWER)
def withdraw_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Takes back a held call that nothing waits for any more."""
    return _change(request, run, call, lambda ledger, entry: ledger.withdraw(NOW, [entry]))
