"""What the desk posts. Done is 204, a form to show is HTML, and a refusal is plain text."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST

from gate.core.interrupts import DECISIONS, InterruptKind
from gate.core.text import counted, escaped
from nace_review.accounts.access import ActorRequest, requires
from nace_review.accounts.roles import Role
from nace_review.errors import Conflict, Forbidden, Invalid, ReviewError
from nace_review.inbox import questions
from nace_review.inbox.circumstances import BudgetBar
from nace_review.inbox.diff import ABSENT, identical
from nace_review.inbox.queue import MAX_ROWS
from nace_review.inbox.schema_fields import parse_json
from nace_review.inbox.schema_form import SchemaForm
from nace_review.inbox.views.desk import call_for, question_for
from nace_review.ledger import decisions, quorums
from nace_review.ledger.budgets import balances_of
from nace_review.ledger.decisions import checked_edit, what_became_of
from nace_review.ledger.masking import masker_of
from nace_review.ledger.models import Call, Decision
from nace_review.ledger.returned_edits import masked_edit, masked_return
from nace_review.ledger.standing import actions as standing
from nace_review.runs import access

View = Callable[..., HttpResponse]


def say(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(escaped(text), status=status, content_type="text/plain; charset=utf-8")


def explaining(view: View) -> View:
    @wraps(view)
    def explained(request: ActorRequest, **ids: Any) -> HttpResponse:
        try:
            return view(request, **ids)
        except ReviewError as error:
            return say(str(error), error.status)
        except ValidationError as error:
            return say(" ".join(error.messages), Invalid.status)

    return explained


@require_POST
@requires()
@explaining
def decide(request: ActorRequest, call_id: UUID) -> HttpResponse:
    call = call_for(request, call_id)
    kind: Any = request.POST.get("type")
    if kind not in DECISIONS:
        raise Invalid({"type": "Choose approve, reject, edit or respond."})
    args = parse_json(request.POST.get("draft", "")) if kind == "edit" else None
    decision = Decision(type=kind, args=args, **written(request))
    seen = request.POST.get("revision", "")[:9]
    revision = int(seen) if seen.isdecimal() else None
    if "within_budget" in request.POST:  # as the card showed it, so it must not go over unseen
        decision.over_budget = []
    if span := request.POST.get("for"):
        when = request.POST.get("when", "")
        standing.approve(
            call.id, decision, span, when, acting_user=request.actor, revision=revision
        )
    else:
        decisions.decide(
            call.id, decision, acting_user=request.actor, revision=revision, saw_overrun=True
        )
    return HttpResponse(status=204)


@require_POST
@requires(Role.REVIEWER)
@explaining
def reject_several(request: ActorRequest) -> HttpResponse:
    """There is, on purpose, no way to approve several."""
    ids = set(request.POST.getlist("id"))
    if not 0 < len(ids) <= MAX_ROWS:
        raise Invalid({"id": f"Select 1 to {MAX_ROWS} calls."})
    decision, rejected, refusals = Decision(type="reject", **written(request)), 0, []
    for call_id in (
        Call.objects.visible_to(request.actor).filter(id__in=ids).values_list("id", flat=True)
    ):
        try:
            decisions.decide(call_id, decision, acting_user=request.actor)
            rejected += 1
        except (Conflict, Forbidden, Invalid) as error:
            refusals.append(str(error))
    left = len(ids) - rejected
    rest = [f"Left {left} as found.", *list(dict.fromkeys(refusals))[:3]] if left else []
    return say(" ".join([f"Rejected {counted(rejected, 'call')}.", *rest]))


@require_http_methods(["GET", "POST"])
@requires()
@explaining
def edit(request: ActorRequest, call_id: UUID) -> HttpResponse:
    """The steps of an edit, none of which decides. `draft` carries the work between them."""
    call = call_for(request, call_id)
    if call.agent_id not in access.reviewed_agents(request.actor):
        raise Forbidden("You are not a reviewer of this agent.")
    if call.status != "pending":
        raise Conflict(what_became_of(call))
    policy = call.agent.live_policy
    masker = masker_of(call)
    returned = masked_return(call, masker)
    shown = masked_edit(call, call.final_args, masker)
    draft, raw, step = _draft(request, returned["args"] if returned else shown)
    make = partial(SchemaForm, call.brief.schema, label="Arguments", resizable=True)
    context = {"call": call, "shown": shown, "returned": returned}
    # Each step carries the reason and the note, though only the last shows them.
    context["typed"] = written(request) if "message" in request.POST else None
    if request.method == "GET":
        faults = returned["faults"] if returned else None
        return _form(request, "inbox/edit.html", context, make(draft, faults=faults))

    def check(args: Any) -> None:
        if step == "review":
            checked_edit(call, args, policy)
            if identical(args, shown):
                raise Invalid({"args": "Nothing is changed yet."})

    form = make(draft, data=request.POST, raw=raw, check=check)
    if not form.is_valid():
        return _form(request, "inbox/edit.html", context, form)
    template = "inbox/edit_review.html" if step == "review" else "inbox/edit.html"
    raw = raw if step == "review" else step == "json"
    if step == "review":
        edit = Decision(type="edit", args=checked_edit(call, form.value, policy))
        context["runs_at_once"] = quorums.count(edit, request.actor, copy(call), policy)
        found = balances_of(call, policy, masker, edit.args)
        context |= {"bars": list(map(BudgetBar, found)), "over_budget": any(b.over for b in found)}
    changed = form.resize(step)
    following = make(form.value, raw=raw)
    if changed is not None:
        following.focus(changed)
    return _form(request, template, context, following)


@require_POST
@requires()
@explaining
def answer(request: ActorRequest, interrupt_id: UUID) -> HttpResponse:
    found = question_for(request, interrupt_id).interrupt
    if found.kind == InterruptKind.BREAKPOINT:
        decisions.answer(found.id, None, acting_user=request.actor)
        return HttpResponse(status=204)
    draft, raw, step = _draft(request, ABSENT)
    if step == "ignore":
        decisions.answer(found.id, questions.to_all(found, "ignore"), acting_user=request.actor)
        return HttpResponse(status=204)
    context = {"interrupt": found, "takes_text": questions.takes_text(found)}
    form = questions.answer_form(found, draft, raw=raw, data=request.POST)
    valid = form.is_valid()
    if step in ("form", "json") and (valid or form.blank):
        other = questions.answer_form(found, form.value, raw=step == "json")
        return _form(request, "inbox/answer.html", context, other)
    if step.startswith("resize-"):
        if valid:
            changed = form.resize(step)
            form = questions.answer_form(found, form.value)
            if changed is not None:
                form.focus(changed)
    elif valid:
        try:
            decisions.answer(found.id, questions.answer_of(found, form), acting_user=request.actor)
            return HttpResponse(status=204)
        except Invalid as invalid:
            form.add_problems(invalid)
    return _form(request, "inbox/answer.html", context, form)


def written(request: ActorRequest) -> dict[str, str]:
    typed = {name: request.POST.get(name, "") for name in ("message", "note")}
    return {name: text.replace("\r\n", "\n").strip() for name, text in typed.items()}


def _draft(request: ActorRequest, otherwise: Any) -> tuple[Any, bool, str]:
    """The value that the posted form was built on, whether it was raw JSON, and the next step."""
    sent = request.POST.get("draft")
    draft = parse_json(sent) if sent else otherwise
    return draft, request.POST.get("mode") == "json", request.POST.get("step", "review")


def _form(
    request: ActorRequest, template: str, context: dict[str, Any], form: SchemaForm
) -> HttpResponse:
    status = Invalid.status if form.is_bound and form.errors else 200
    return render(request, template, context | {"form": form}, status=status)
