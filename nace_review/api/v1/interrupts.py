"""Pauses that a graph raised by itself, and answers to them."""

from collections.abc import Callable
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
from nace_review.api.wire import read_body, reply, takes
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


def interrupt_shower() -> Callable[[Any], dict[str, Any]]:
    """For one answer: it looks up each thread's secrets once."""
    masker_of = cache(thread_masker)

    def show(interrupt: Any) -> dict[str, Any]:
        conceal_interrupt(interrupt, masker_of(interrupt.thread_id))
        return {
            "id": interrupt.id,
            "run": interrupt.run_id,
            "agent": interrupt.slug,
            "value": interrupt.value,
            "response_schema": interrupt.response_schema,
            "status": interrupt.status,
            "error": interrupt.error or None,
            "answer": interrupt.answer,
            "answered_by": interrupt.answered_by or None,
            "created_at": interrupt.created_at,
        }

    return show


@router.get("/interrupts", response=shapes.answers(shapes.Page[shapes.Interrupt]))
def list_interrupts(request: ApiRequest, asked: Query[InterruptQuery]) -> HttpResponse:
    """An interrupt that asks about tool calls is listed under calls instead."""
    filters = {"run": asked.run, "agent__slug": asked.agent, "status": asked.status}
    return asked.page(
        request, asked.cut(find_interrupts(request.auth, **filters)), interrupt_shower()
    )


@router.get("/interrupts/{id}", response=shapes.answers(shapes.Interrupt))
def get_interrupt(request: ApiRequest, id: UUID) -> HttpResponse:
    interrupt = find_interrupts(request.auth, id=id).first()
    if interrupt is None:
        raise NotFound("There is no such interrupt.")
    return reply(interrupt_shower()(interrupt))


@router.post(
    "/interrupts/{id}/answer",
    response=shapes.answers(shapes.Interrupt, 200, 409),
    openapi_extra=takes(shapes.NewAnswer),
)
def answer_interrupt(request: ApiRequest, id: UUID) -> HttpResponse:
    """The value must fit the interrupt's `response_schema`, if it has one."""
    decisions.answer(id, read_body(request, shapes.NewAnswer).value, acting_user=request.auth)
    return get_interrupt(request, id)
