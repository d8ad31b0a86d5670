"""Standing approvals. One is given with a decision, and goes by the id of the approved call."""

from typing import Any
from uuid import UUID

from django.db.models import F
from django.http import HttpResponse
from ninja import Query, Router

from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.paging import Paging, Slug
from nace_review.api.wire import answers, reply, show
from nace_review.errors import NotFound
from nace_review.ledger.models import Standing
from nace_review.ledger.standing import actions

router = Router(tags=["Standing approvals"])


class StandingQuery(Paging):
    agent: Slug = ""
    ended: bool = False  # also those that are no longer in force


def _shown(found: list[Standing]) -> list[dict[str, Any]]:
    return [
        show(
            shapes.Standing,
            each,
            id=each.pk,
            agent=each.agent.slug,
            run=each.call.run_id,
            until=each.ends,
            given_by=each.reviewer,
            revoked_by=each.revoked_by or None,
        )
        for each in actions.for_showing(found)
    ]


@router.get("/standing", **answers(shapes.Page[shapes.Standing]))
def list_standing(request: ApiRequest, asked: Query[StandingQuery]) -> HttpResponse:
    found = actions.visible_to(request.auth).annotate(id=F("call_id"))
    found = found.filter(agent__slug=asked.agent) if asked.agent else found
    return asked.page(request, _shown(asked.cut(found if asked.ended else actions.in_force(found))))


@router.get("/standing/{id}", **answers(shapes.Standing))
def get_standing(request: ApiRequest, id: UUID) -> HttpResponse:
    if found := list(actions.visible_to(request.auth).filter(pk=id)):
        return reply(_shown(found)[0])
    raise NotFound("There is no such standing approval.")


@router.post("/standing/{id}/revoke", **answers(shapes.Standing, 200, 409))
def revoke_standing(request: ApiRequest, id: UUID) -> HttpResponse:
    """Once this has answered, it allows no further call."""
    return reply(_shown([actions.revoke(id, acting_user=request.auth)])[0])
