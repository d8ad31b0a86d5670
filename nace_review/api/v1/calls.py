"""Calls, why each got its ruling, and decisions on them."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from gate.core.budgets import Balance
from gate.core.interrupts import decisions_for
from gate.core.ledger import Status
from gate.core.policy import Policy
from gate.evidence import Evidence
from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.v1.runs import SQL
from nace_review.api.wire import answers, read_body, reply, show
from nace_review.errors import Invalid, NotFound
from nace_review.inbox.circumstances import Circumstances
from nace_review.ledger import decisions, notes, viewings
from nace_review.ledger.joins import JOINS, call_from_row
from nace_review.ledger.masking import conceal, thread_masker
from nace_review.ledger.models import Brief, Call, Decision, Judgement
from nace_review.ledger.standing import actions as standing
from nace_review.runs import access

router = Router(tags=["Calls"])

_SHOWN = "run agent tool_call_id name args edited_args choices secret ruling basis status execution"
_SHOWN += " reason decision decided_at deadline created_at"
_SHOWN += " needs approvals revision standing assignee turn"
_COLUMNS = ", ".join(
    [
        "c.id::text",
        *(f"c.{Call._meta.get_field(name).column}" for name in _SHOWN.split()),  # type: ignore[union-attr]
        *(
            db.columns(m, m.__name__.lower(), f"{m.__name__.lower()}.", without=["note"])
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
    SELECT {_COLUMNS}, slug, {notes.LATEST_SQL} AS note, {access.GROUPS_SQL} AS groups FROM (
        SELECT * FROM ledger_call WHERE {" AND ".join(k for k, on in conditions.items() if on)}
        ORDER BY id {order} LIMIT {asked.limit + 1}
    ) c JOIN agents_agent a ON a.id = c.agent_id {JOINS}
    ORDER BY c.id {order}
    """
    rows = db.query(sql, {**params, **vars(asked), "id": call_id})
    for row in rows:
        row["call"] = call_from_row(row)
        row["note"] = row["note"] if notes.may_read(actor, row["groups"]) else ""
    conceal([row["call"] for row in rows])
    return rows


def show_row(row: dict[str, Any]) -> dict[str, Any]:
    """Takes a call that has been through `conceal`, its agent's slug, and its note."""
    call = row["call"]
    return show(
        shapes.Call,
        call,
        run=call.run_id,
        agent=row["slug"],
        decisions=decisions_for(call.choices),
        verdict=call.verdict and call.verdict.to_json(),
        decided_by=call.decided_by or None,
        note=call.mask(row["note"] or ""),
        approvers=call.quorum.approvers,
        reviewers=call.quorum.groups(call.waited),
        approvals=[each.by for each in call.approved_by],
        turn=call.turn or None,
        standing=call.standing_id,
    )


def read_call(actor: Actor, call_id: UUID) -> dict[str, Any]:
    if rows := find_calls(actor, CallQuery(), call_id):
        return show_row(rows[0])
    raise NotFound("There is no such call.")


def _balance(balance: Balance) -> dict[str, Any]:
    budget, figures = balance.charge.budget, {"spent": balance.spent, "after": balance.after}
    shown = {name: None if balance.secret else float(each) for name, each in figures.items()}
    terms = {"budget": str(budget), "action": budget.action, "limit": budget.limit}
    return show(shapes.Balance, balance, **terms, **shown, fault=balance.charge.fault)


def decide_as_sent(request: HttpRequest, actor: Actor, call_id: UUID) -> Call:
    body = read_body(request, shapes.NewDecision)
    if body.args is not None and body.type != "edit":
        raise Invalid({"args": "Only an edit takes arguments."})
    decision = Decision(type=body.type, message=body.message or "", args=body.args)
    decision.note = body.note or ""
    if asked := body.standing:
        given = (call_id, decision, asked.span, asked.when or "")
        return standing.approve(*given, acting_user=actor, revision=body.revision)
    return decisions.decide(call_id, decision, acting_user=actor, revision=body.revision)


@router.get("/calls", **answers(shapes.Page[shapes.Call]))
def list_calls(request: ApiRequest, asked: Query[CallQuery]) -> HttpResponse:
    return asked.page(request, [show_row(row) for row in find_calls(request.auth, asked)])


@router.get("/calls/{id}", **answers(shapes.Call))
def get_call(request: ApiRequest, id: UUID) -> HttpResponse:
    return reply(read_call(request.auth, id))


@router.get(
    "/calls/{id}/explanation",
    operation_id="nace_review_api_explanation_explain_call",
    **answers(shapes.Explanation),
)
def explain_call(request: ApiRequest, id: UUID) -> HttpResponse:
    shown = read_call(request.auth, id)
    call = Call.objects.select_related("policy", "run").get(id=id)
    brief = Brief.objects.filter(call_id=id).first() or Brief()  # retention may have removed it
    policy = call.policy.content if call.policy else Policy()
    sources = [
        {"path": each.path, "origin": each.origin, "tool": each.tool, "planted": each.planted}
        for each in Evidence.from_json(brief.evidence).findings
    ]
    context = {"request": brief.latest_request, "notes": brief.notes, "sources": sources}
    written = notes.notes_on(call, request.auth)
    shown["private_notes"] = [vars(each) for each in written]
    shown["overruled_by"] = call.grant.reviewer if hasattr(call, "grant") else None
    colleague = notes.may_read(request.auth, access.reviewer_groups()[call.agent_id])
    shown["viewers"] = viewings.others_viewing(id, request.auth) if colleague else []
    facts = Circumstances(call, masker := thread_masker(call.run.thread_id))
    shown |= {"started_by": call.run.started_by, "context": facts.context}
    shown["budgets"] = [_balance(each.balance) for each in facts.budgets]
    shown["standing_choices"] = [each._asdict() for each in facts.choices]
    shown["policy_version"] = call.policy and call.policy.number
    shown["thresholds"] = policy.thresholds.model_dump()
    return reply(shown | masker.text(context))


@router.post("/calls/{id}/decision", **answers(shapes.Call, 200, 409, takes=shapes.NewDecision))
def decide_call(request: ApiRequest, id: UUID) -> HttpResponse:
    """The call stays `pending` while it needs more approvals.

    One decision wins. A later one gets a 409 that says who decided, and what.
    """
    call = decide_as_sent(request, request.auth, id)
    if call.needs or call.decision is None:  # others may have left notes
        return reply(read_call(request.auth, id))
    conceal([call])
    row = {"call": call, "note": call.decision.note, **db.query(SQL.slug, [call.agent_id])[0]}
    return reply(show_row(row))
