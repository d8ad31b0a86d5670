"""Long polls. They wait on the server's loop, and so hold no thread and no connection."""

import time
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer

from gate.core.ledger import Status
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.agents.models import AgentKind
from nace_review.api.auth import person_for
from nace_review.api.v1 import shapes
from nace_review.api.v1.calls import CallQuery, decide_as_sent, find_calls, show_row
from nace_review.api.v1.interrupts import find_interrupts, show_interrupts
from nace_review.api.v1.paging import MAX_LIMIT
from nace_review.api.v1.runs import TAKES_A_RUN, find_run, show_run_row, start_as_sent
from nace_review.api.wire import answers, reply
from nace_review.runs import events
from nace_review.runs.models import Run, RunStatus

router = Router(tags=["Runs"])

TOKEN_SECONDS = 0.05  # seconds for which a check of the token stands
FIRST_READ = 0.25  # seconds that a worker gets before a run that was just queued is read
WORKING = (RunStatus.QUEUED, RunStatus.RUNNING)
TIMEOUT: Any = Query(30, ge=0, le=300, description="In seconds.")


class _Wait:
    """Checks its token again as time passes, so that withdrawn access also ends a wait."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._actor: Actor | None = None
        self._checked = 0.0

    def actor(self) -> Actor:
        if self._actor is None or time.monotonic() - self._checked > TOKEN_SECONDS:
            self._actor, self._checked = person_for(self._token), time.monotonic()
        if self._actor is None:
            raise AuthenticationError
        return self._actor


class UncheckedToken(HttpBearer):
    """Only takes the token, which is checked on a database thread."""

    async def authenticate(self, request: HttpRequest, token: str) -> _Wait:
        return _Wait(token)


def _read(actor: Actor, run_id: UUID) -> dict[str, Any]:
    found = find_run(actor, run_id)
    run: dict[str, Any] = show_run_row(found, actor) | {"calls": [], "interrupts": []}
    if run["status"] == RunStatus.WAITING:
        runs, desk = [run_id], found["kind"] == AgentKind.FRONT_DESK
        if desk:
            runs += Run.objects.filter(as_child__routing=run_id).values_list("id", flat=True)
        asked = (CallQuery(run=each, status=Status.PENDING, limit=MAX_LIMIT) for each in runs)
        calls = [row for each in asked for row in find_calls(actor, each)]
        run["calls"] = [show_row(row) for row in calls[:MAX_LIMIT]]
        if found["interrupted"] or desk:  # rare, and costly to ask the ORM about
            interrupts = find_interrupts(actor, run__in=runs, status="pending").order_by("id")
            run["interrupts"] = show_interrupts(interrupts[:MAX_LIMIT])
        if not (run["calls"] or run["interrupts"]):  # answered, and its worker has yet to notice
            run["status"] = RunStatus.RUNNING
    return run


@router.get("/runs/{id}/wait", auth=UncheckedToken(), **answers(shapes.Progress))
async def wait_for_run(request: Any, id: UUID, timeout: float = TIMEOUT) -> HttpResponse:
    """Answers once the run waits for a person or has ended, or else at the timeout."""
    return reply(await _follow(request.auth, id, timeout))


@router.post(
    "/runs/wait", auth=UncheckedToken(), **answers(shapes.Progress, 201, 409, **TAKES_A_RUN)
)
async def start_run_and_wait(request: Any, timeout: float = TIMEOUT) -> HttpResponse:
    """Starts a run, and answers as its `/wait` does."""
    run = await db.offload(lambda: start_as_sent(request, request.auth.actor()))
    return reply(await _follow(request.auth, run.id, timeout, FIRST_READ), 201)


@router.post(
    "/calls/{id}/decision/wait",
    auth=UncheckedToken(),
    tags=["Calls"],
    **answers(shapes.Progress, 200, 409, takes=shapes.NewDecision),
)
async def decide_call_and_wait(request: Any, id: UUID, timeout: float = TIMEOUT) -> HttpResponse:
    """Decides a call, and answers as its run's `/wait` does."""
    call = await db.offload(lambda: decide_as_sent(request, request.auth.actor(), id))
    return reply(await _follow(request.auth, call.run_id, timeout, FIRST_READ))


async def _follow(wait: _Wait, run_id: UUID, timeout: float, delay: float = 0) -> dict[str, Any]:
    async def look() -> tuple[dict[str, Any], float]:
        run = await db.offload(lambda: _read(wait.actor(), run_id))
        return run, events.REREAD if run["status"] in WORKING else 0

    def stopped(event: events.Event) -> bool:
        return event["type"] == "run" and event["status"] not in WORKING

    return await events.poll(run_id, look, stopped, timeout, delay=delay)
