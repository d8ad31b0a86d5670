"""All that an agent's token can do: submit that agent's calls, and read their answers."""

from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Query, Router

from gate.core.ledger import Entry, Execution, Next, Outcome, Status
from gate.core.messages import output_from
from gate.core.text import printable
from nace_review import db
from nace_review.accounts import links
from nace_review.api.auth import AgentToken, AgentTokenWhileWaiting, ApiRequest
from nace_review.api.outside import shapes
from nace_review.api.outside.ledger import (
    NOW,
    Change,
    ProcessLedger,
    apply,
    decided,
    lease_for_call,
    renewed,
    start_if_due,
    submit,
    submitting,
)
from nace_review.api.outside.shapes import read_call, read_conversation
from nace_review.api.wire import answers, read_body, reply, show
from nace_review.runs import outside

router = Router(tags=["Outside agents"], auth=AgentToken())
_RUN = "/outside/runs/{run}"
_CALL = _RUN + "/calls/{call}"
_answers = partial(answers, shapes.Answer, 200, 409)


def _answer(entry: Entry, notice: str = "") -> HttpResponse:
    verdict = entry.verdict and entry.verdict.summary()
    return reply(show(shapes.Answer, entry, verdict=verdict, notice=notice))


def _notice(request: HttpRequest, name: str, call_id: str, seconds: float) -> str:
    link = links.address(request) + reverse("inbox:card", args=[call_id])
    return (
        f"nace-review: {printable(name)} needs approval, and waits up to {seconds:g} s.\n"
        f"  call     {call_id}\n"
        f"  review   {link}\n"
        f"  approve  nace-review approvals approve {call_id}\n"
        f"  deny     nace-review approvals deny {call_id} --reason TEXT"
    )


@router.get("/outside/agent", **answers(shapes.Holder, 200, 409))
def whose_token(request: ApiRequest) -> HttpResponse:
    return reply({"agent": outside.own_agent(acting_user=request.auth).slug})


@router.post("/outside/runs", **answers(shapes.Opened, 201, 409, takes=shapes.NewProcess))
def open_run(request: ApiRequest) -> HttpResponse:
    body = read_body(request, shapes.NewProcess)
    run = outside.open_run(
        body.key,
        body.program,
        gateway=body.gateway,
        thread=body.thread,
        process=body.process,
        context=body.context,
        acting_user=request.auth,
    )
    return reply({"id": run.id, "heartbeat_seconds": settings.LEASE_SECONDS / 5}, 201)


@router.post(_RUN + "/heartbeat", **answers(dict, 200, 409))
def heartbeat(request: ApiRequest, run: UUID) -> HttpResponse:
    """Without these the run ends, and its cards are withdrawn."""
    renewed(request.auth, run)
    return reply({})


@router.post(_RUN + "/end", **answers(dict, takes=shapes.Ending))
def end_run(request: ApiRequest, run: UUID) -> HttpResponse:
    lease = outside.own_lease(run, acting_user=request.auth)
    outside.end(lease, read_body(request, shapes.Ending).exit_code)
    return reply({})


@router.post(_RUN + "/calls/wait", auth=AgentTokenWhileWaiting(), **_answers(takes=shapes.NewCall))
async def submit_call(request: ApiRequest, run: UUID) -> HttpResponse:
    """Waits for the ruling, but not for a person. An allowed call comes back started."""
    return await submitting(_submit, request, run)


def _submit(request: ApiRequest, run: UUID) -> HttpResponse:
    lease = lease_for_call(request.auth, run)
    body = read_body(request, shapes.NewCall)
    call = read_call(body)
    lease.wait_at_most(body.timeout)
    entry = submit(lease, call, read_conversation(body.messages))
    if entry.status is not Status.PENDING:
        return _answer(entry)
    return _answer(entry, _notice(request, call.name, entry.id, lease.policy.deadline_seconds))


@router.get(_CALL + "/wait", auth=AgentTokenWhileWaiting(), **_answers())
async def wait_for_decision(
    request: ApiRequest, run: UUID, call: UUID, asked: Query[shapes.Waiting]
) -> HttpResponse:
    """Answers when the call is no longer pending, or else after `seconds`."""
    return _answer(await decided(request.auth, run, call, asked.seconds))


def _change(request: ApiRequest, run: UUID, call: UUID, change: Change) -> HttpResponse:
    return _answer(apply(request.auth, run, call, change))


@router.post(_CALL + "/start", **_answers())
def start_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Run the tool only if `execution` comes back as `started`. Asking again changes nothing."""
    return _change(request, run, call, start_if_due)


@router.post(_CALL + "/finish", auth=AgentTokenWhileWaiting(), **_answers(takes=shapes.Finished))
async def finish_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    def finish(ledger: ProcessLedger, entry: Entry) -> Any:
        body = read_body(request, shapes.Finished)
        output = output_from(body.result) if body.execution in ("succeeded", "failed") else None
        return ledger.finish(NOW, entry, Outcome(Execution(body.execution), output=output))

    return await db.offload(_change, request, run, call, finish)


@router.post(_CALL + "/refuse", **_answers(takes=shapes.Refusal))
def refuse_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Blocks an approved call whose tool would not take the arguments, unless it has run."""

    def block(ledger: ProcessLedger, entry: Entry) -> Any:
        reason = read_body(request, shapes.Refusal).reason
        return entry.next is not Next.REPLAY and ledger.block(NOW, entry, reason)

    return _change(request, run, call, block)


@router.post(_CALL + "/return", **_answers(takes=shapes.ReturnedEdit))
def return_edit(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Puts an edit that the tool does not take back on its card. The call is pending again."""

    def give_back(ledger: ProcessLedger, entry: Entry) -> Any:
        return ledger.return_edit(NOW, entry, read_body(request, shapes.ReturnedEdit).faults)

    return _change(request, run, call, give_back)


@router.post(_CALL + "/abandon", **_answers())
def abandon_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """The work that made this call has failed since, so the tool's next call needs a person."""
    return _change(request, run, call, lambda ledger, entry: ledger.abandon(NOW, [entry.id]))


@router.post(_CALL + "/withdraw", **_answers())
def withdraw_call(request: ApiRequest, run: UUID, call: UUID) -> HttpResponse:
    """Takes back a held call that nothing waits for any more."""
    return _change(request, run, call, lambda ledger, entry: ledger.withdraw(NOW, [entry]))
