"""Calls, and decisions on them."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from gate.core.interrupts import decisions_for
from gate.core.ledger import Status
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import read_body, reply, takes
from nace_review.errors import Invalid, NotFound
from nace_review.ledger import decisions
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import JOINS, Call, Decision, Judgement
from nace_review.runs import access

router = Router(tags=["Calls"])

_SHOWN = "run agent tool_call_id name args edited_args choices secret ruling basis status execution"
_SHOWN += " reason decision decided_at deadline created_at"
_COLUMNS = ", ".join(
    [
        "c.id::text",
        *(f"c.{Call._meta.get_field(name).column}" for name in _SHOWN.split()),  # type: ignore[union-attr]
        *(
            db.columns(m, m.__name__.lower(), f"{m.__name__.lower()}.")
            for m in (Decision, Judgement)
        ),
    ]
)


class CallQuery(Paging):
    run: UUID | None = None
    agent: Slug = ""
    status: Status | None = None


def find_calls(actor: Actor, asked: CallQuery, call_id: UUID | None = None) -> list[Any]:
    """Plain SQL, since building the query and its models would cost more than running it."""
    oldest = asked.order == "oldest"
    seen, params = access.visible_sql(actor, "(SELECT starter_id FROM runs_run WHERE id = run_id)")
    conditions = {
        seen: True,
        "id = %(id)s": call_id,
        "run_id = %(run)s": asked.run,
        "agent_id IN (SELECT id FROM agents_agent WHERE slug = %(agent)s)": asked.agent,
        # Spelt out, or a prepared statement could not use the index of pending calls.
        f"status = '{asked.status}'": asked.status,
        f"id {'>' if oldest else '<'} %(cursor)s": asked.cursor,
    }
    order = "ASC" if oldest else "DESC"
    sql = f"""
    SELECT {_COLUMNS}, slug FROM (
        SELECT * FROM ledger_call WHERE {" AND ".join(k for k, on in conditions.items() if on)}
        ORDER BY id {order} LIMIT {asked.limit + 1}
    ) c JOIN agents_agent a ON a.id = c.agent_id {JOINS}
    ORDER BY c.id {order}
    """
    rows = db.query(sql, {**params, **vars(asked), "id": call_id})
    for row in rows:
        row["call"] = Call.from_row(row)
    conceal([row["call"] for row in rows])
    return rows


def show_row(row: dict[str, Any]) -> dict[str, Any]:
    return show_call(row["call"], row)


def show_call(call: Call, agent: dict[str, Any]) -> dict[str, Any]:
    """Takes a call that has been through `conceal`."""
    return {
        "id": call.id,
        "run": call.run_id,
        "agent": agent["slug"],
        "tool_call_id": call.tool_call_id,
        "name": call.name,
        "args": call.args,
        "edited_args": call.edited_args,
        "returned": call.returned,
        "decisions": decisions_for(call.choices),
        "verdict": call.verdict and call.verdict.to_json(),
        "ruling": call.ruling,
        "basis": call.basis,
        "status": call.status,
        "execution": call.execution,
        "reason": call.reason,
        "message": call.message,
        "decided_by": call.decided_by or None,
        "decided_at": call.decided_at,
        "deadline": call.deadline,
        "created_at": call.created_at,
    }


def decide_as_sent(request: HttpRequest, actor: Actor, call_id: UUID) -> Call:
    body = read_body(request, shapes.NewDecision)
    if body.args is not None and body.type != "edit":
        raise Invalid({"args": "Only an edit takes arguments."})
    decision = Decision(type=body.type, message=body.message or "", args=body.args)
    return decisions.decide(call_id, decision, acting_user=actor)


@router.get("/calls", response=shapes.answers(shapes.Page[shapes.Call]))
def list_calls(request: ApiRequest, asked: Query[CallQuery]) -> HttpResponse:
    return asked.page(request, find_calls(request.auth, asked), show_row)


@router.get("/calls/{id}", response=shapes.answers(shapes.Call))
def get_call(request: ApiRequest, id: UUID) -> HttpResponse:
    rows = find_calls(request.auth, CallQuery(), id)
    if not rows:
        raise NotFound("There is no such call.")
    return reply(show_row(rows[0]))


@router.post(
    "/calls/{id}/decision",
    response=shapes.answers(shapes.Call, 200, 409),
    openapi_extra=takes(shapes.NewDecision),
)
def decide_call(request: ApiRequest, id: UUID) -> HttpResponse:
    """One decision wins. A later one gets a 409 that says who decided, and what."""
    call = decide_as_sent(request, request.auth, id)
    (agent,) = db.query("SELECT slug FROM agents_agent WHERE id = %s", [call.agent_id])
    conceal([call])
    return reply(show_call(call, agent))
