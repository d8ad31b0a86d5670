"""Pauses that a graph raised by itself, and answers to them."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.http import HttpResponse
from ninja import Query, Router

from nace_review.accounts.actor import Actor
from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import answers, read_body, reply, show
from nace_review.errors import NotFound
from nace_review.ledger import decisions
from nace_review.ledger.masking import conceal_interrupt, thread_masker
from nace_review.runs import access
from nace_review.runs.models import Interrupt, InterruptStatus

router = Router(tags=["Interrupts"])


class InterruptQuery(Paging):
    run: UUID | None = None
    agent: Slug = ""
    status: InterruptStatus | None = None


def find_interrupts(actor: Actor, **filters: Any) -> QuerySet[Interrupt]:
    found = access.visible_interrupts(actor).filter(**{k: v for k, v in filters.items() if v})
    return found.annotate(slug=F("agent__slug"), thread_id=F("run__thread_id"))


def show_interrupts(found: Iterable[Any]) -> list[dict[str, Any]]:
    masker_of = cache(thread_masker)
    shown = []
    for each in found:
        conceal_interrupt(each, masker_of(each.thread_id))
        optional = {"error": each.error or None, "answered_by": each.answered_by or None}
        shown.append(show(shapes.Interrupt, each, run=each.run_id, agent=each.slug, **optional))
    return shown


@router.get("/interrupts", **answers(shapes.Page[shapes.Interrupt]))
def list_interrupts(request: ApiRequest, asked: Query[InterruptQuery]) -> HttpResponse:
    """An interrupt that asks about tool calls is listed under calls instead."""
    filters = {"run": asked.run, "agent__slug": asked.agent, "status": asked.status}
    found = asked.cut(find_interrupts(request.auth, **filters))
    return asked.page(request, show_interrupts(found))


@router.get("/interrupts/{id}", **answers(shapes.Interrupt))
def get_interrupt(request: ApiRequest, id: UUID) -> HttpResponse:
    if shown := show_interrupts(find_interrupts(request.auth, id=id)):
        return reply(shown[0])
    raise NotFound("There is no such interrupt.")


@router.post(
    "/interrupts/{id}/answer", **answers(shapes.Interrupt, 200, 409, takes=shapes.NewAnswer)
)
def answer_interrupt(request: ApiRequest, id: UUID) -> HttpResponse:
    """The value must fit the interrupt's `response_schema`, if it has one."""
    decisions.answer(id, read_body(request, shapes.NewAnswer).value, acting_user=request.auth)
    return get_interrupt(request, id)
