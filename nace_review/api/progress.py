"""Long polls. They wait on the server's loop, and so hold no thread and no connection."""

import asyncio
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer

from gate.ledger import Status
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.api import shapes
from nace_review.api.auth import person_for
from nace_review.api.calls import CallQuery, decide_as_sent, find_calls, show_row
from nace_review.api.interrupts import find_interrupts, interrupt_shower
from nace_review.api.paging import MAX_LIMIT
from nace_review.api.runs import TAKES_A_RUN, read_run, start_as_sent
from nace_review.api.wire import reply, takes
from nace_review.runs import events
from nace_review.runs.models import RunStatus

router = Router(tags=["Runs"])

REREAD_SECONDS = 2  # an event can be lost
WORKING = (RunStatus.QUEUED, RunStatus.RUNNING)
TIMEOUT: Any = Query(30, ge=0, le=300, description="In seconds.")
_ANY_INTERRUPT = "SELECT true FROM runs_interrupt WHERE run_id = %s AND NOT used LIMIT 1"


class Token(HttpBearer):
    """Only takes the token. Each read checks it, so withdrawn access also ends a wait."""

    async def authenticate(self, request: HttpRequest, token: str) -> str:
        return token


def _actor(token: str) -> Actor:
    actor = person_for(token)
    if actor is None:
        raise AuthenticationError
    return actor


def _read(token: str, run_id: UUID) -> dict[str, Any]:
    actor = _actor(token)
    run: dict[str, Any] = read_run(actor, run_id) | {"calls": [], "interrupts": []}
    if run["status"] == RunStatus.WAITING:
        calls = find_calls(actor, CallQuery(run=run_id, status=Status.PENDING, limit=MAX_LIMIT))
        run["calls"] = [show_row(row) for row in calls[:MAX_LIMIT]]
        if db.query(_ANY_INTERRUPT, [run_id]):  # rare, and costly to ask the ORM about
            interrupts = find_interrupts(actor, run=run_id, status="pending").order_by("id")
            run["interrupts"] = list(map(interrupt_shower(), interrupts[:MAX_LIMIT]))
        if not (run["calls"] or run["interrupts"]):  # answered, and its worker has yet to notice
            run["status"] = RunStatus.RUNNING
    return run


@router.get("/runs/{id}/wait", response=shapes.answers(shapes.Progress), auth=Token())
async def wait_for_run(request: Any, id: UUID, timeout: float = TIMEOUT) -> HttpResponse:
    """Answers once the run waits for a person or has ended, or else at the timeout."""
    return reply(await _follow(request.auth, id, timeout))


@router.post(
    "/runs/wait",
    response=shapes.answers(shapes.Progress, 201, 409),
    openapi_extra=TAKES_A_RUN,
    auth=Token(),
)
async def start_run_and_wait(request: Any, timeout: float = TIMEOUT) -> HttpResponse:
    """Starts a run, and answers as its `/wait` does."""
    run = await db.offload(lambda: start_as_sent(request, _actor(request.auth)))
    return reply(await _follow(request.auth, run.id, timeout), 201)


@router.post(
    "/calls/{id}/decision/wait",
    response=shapes.answers(shapes.Progress, 200, 409),
    openapi_extra=takes(shapes.NewDecision),
    auth=Token(),
    tags=["Calls"],
)
async def decide_call_and_wait(request: Any, id: UUID, timeout: float = TIMEOUT) -> HttpResponse:
    """Decides a call, and answers as its run's `/wait` does."""
    call = await db.offload(lambda: decide_as_sent(request, _actor(request.auth), id))
    return reply(await _follow(request.auth, call.run_id, timeout))


async def _follow(token: str, run_id: UUID, timeout: float) -> dict[str, Any]:
    clock, changed = asyncio.get_running_loop().time, asyncio.Event()
    deadline = clock() + timeout

    def hear(event: events.Event) -> None:
        if event["type"] == "run" and event["status"] not in WORKING:
            changed.set()

    async with events.listening(hear, run_id):
        while True:
            changed.clear()
            run = await db.offload(_read, token, run_id)
            if run["status"] not in WORKING or clock() >= deadline:
                return run
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, clock() + REREAD_SECONDS)):
                    await changed.wait()
