"""Starting, reading, cancelling and retrying runs."""

from typing import Any, Literal
from uuid import UUID

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from gate.core.text import storable
from gate.masking.masker import Masker
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.agents.actions.registry import SLUG
from nace_review.agents.models import Agent, AgentKind
from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import answers, read_body, reply, show
from nace_review.errors import Invalid, NotFound
from nace_review.ledger.masking import thread_masker, thread_maskers
from nace_review.runs import access, actions
from nace_review.runs.models import Run, RunStatus

router = Router(tags=["Runs"])

_LARGE = ("input", "context", "said")
SQL = db.statements(
    __file__, run_columns=db.columns(Run, "r", without=_LARGE), agent_columns=db.columns(Agent, "a")
)
_IDEMPOTENCY_KEY = {
    "in": "header",
    "name": "Idempotency-Key",
    "description": "Send the same key again, and get the first run back instead of a second.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 200},
}
TAKES_A_RUN: dict[str, Any] = {"takes": shapes.NewRun, "parameters": [_IDEMPOTENCY_KEY]}


class RunQuery(Paging):
    agent: Slug = ""
    thread_id: Slug = ""
    status: RunStatus | None = None
    order: Literal["oldest", "newest"] = "newest"


def show_run(run: Run, slug: str, actor: Actor, masker: Masker | None = None) -> dict[str, Any]:
    ending = {
        "output": run.output,
        "error": run.error or None,
        "traceback": (actor.is_developer and run.traceback) or None,
    }
    if any(ending.values()):
        masker = thread_masker(run.thread_id) if masker is None else masker
        ending = masker.text(ending)
    return show(shapes.Run, run, agent=slug, **ending)


def find_run(actor: Actor, run_id: UUID) -> dict[str, Any]:
    seen, params = access.visible_sql(actor, "starter_id")
    rows = db.query(f"{SQL.run} AND {seen}", {**params, "id": run_id})
    if not rows:
        raise NotFound("There is no such run.")
    return rows[0]


def show_run_row(row: dict[str, Any], actor: Actor) -> dict[str, Any]:
    return show_run(db.instance(Run, row), row["slug"], actor)


def read_run(actor: Actor, run_id: UUID) -> dict[str, Any]:
    return show_run_row(find_run(actor, run_id), actor)


def _agent_named(name: str) -> Agent:
    """By its slug or, where its key in langgraph.json could not be one, by that key."""
    if SLUG.fullmatch(name):
        found = [db.instance(Agent, row) for row in db.query(SQL.agent, [name])]
    else:
        found = list(Agent.objects.filter(kind=AgentKind.GRAPH, graph=name).exclude(graph=""))
    if len(found) != 1:
        raise Invalid({"agent": "There is no such agent. GET /api/v1/agents lists them."})
    return found[0]


def start_as_sent(request: HttpRequest, actor: Actor) -> Run:
    # First, so that a refusal doesn't tell which agents exist.
    actor.require("Starting a run", Role.DEVELOPER)
    body = read_body(request, shapes.NewRun)
    if not isinstance(body.context, dict | None):
        raise Invalid({"context": "Send the runtime context as an object."})
    return actions.start_run(
        _agent_named(storable(body.agent)),
        body.input,
        acting_user=actor,
        thread_id=body.thread_id,
        context=body.context,
        idempotency_key=request.META.get("HTTP_IDEMPOTENCY_KEY"),
    )


@router.post("/runs", **answers(shapes.Run, 201, 409, **TAKES_A_RUN))
def start_run(request: ApiRequest) -> HttpResponse:
    """Answers 409 if the thread is busy, or is waiting for a person."""
    run = start_as_sent(request, request.auth)
    return reply(show_run(run, run.agent.slug, request.auth), 201)


@router.get("/runs", **answers(shapes.Page[shapes.Run]))
def list_runs(request: ApiRequest, asked: Query[RunQuery]) -> HttpResponse:
    """A list leaves out `output` and `traceback`, which can be long."""
    filters = {"agent__slug": asked.agent, "thread": asked.thread_id, "status": asked.status}
    runs = access.visible_runs(request.auth).filter(**{k: v for k, v in filters.items() if v})
    found = asked.cut(runs.defer(*_LARGE, "output", "traceback").annotate(slug=F("agent__slug")))
    for run in found:
        run.output, run.traceback = None, ""
    maskers = thread_maskers({run.thread_id for run in found if run.error})
    shown = [show_run(run, run.slug, request.auth, maskers.get(run.thread_id)) for run in found]
    return asked.page(request, shown)


@router.get("/runs/{id}", **answers(shapes.Run))
def get_run(request: ApiRequest, id: UUID) -> HttpResponse:
    return reply(read_run(request.auth, id))


@router.post("/runs/{id}/cancel", **answers(shapes.Run))
def cancel_run(request: ApiRequest, id: UUID) -> HttpResponse:
    """Withdraws its cards and stops its work. A run that has ended stays as it is."""
    actions.cancel_run(id, acting_user=request.auth)
    return reply(read_run(request.auth, id))


@router.post("/runs/{id}/retry", **answers(shapes.Run, 200, 409))
def retry_run(request: ApiRequest, id: UUID) -> HttpResponse:
    """A failed run goes on from its last checkpoint. Calls that already ran don't run again."""
    run = actions.retry_run(id, acting_user=request.auth)
    return reply(show_run(run, run.agent.slug, request.auth))
