"""Besides deciding: who is to look at a waiting card, and overruling the judge."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse
from ninja import Router

from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.calls import get_call, read_call
from nace_review.api.v1.interrupts import get_interrupt
from nace_review.api.wire import answers, read_body, reply
from nace_review.ledger import assignments, overrules
from nace_review.ledger.models import Call, Decision
from nace_review.runs.models import Interrupt

router = Router(tags=["Cards"])


def _assignment_routes(model: Any, shape: Any, get: Callable[..., HttpResponse]) -> None:
    noun = model.__name__.lower()

    def route(verb: str, act: Callable[..., None], takes: Any, summary: str) -> None:
        def view(request: ApiRequest, id: UUID) -> HttpResponse:
            body = read_body(request, takes) if request.body else takes()
            act(model, id, acting_user=request.auth, **dict(body))
            return get(request, id)

        about: dict[str, Any] = {"operation_id": f"{verb}_{noun}", "summary": summary}
        router.post(f"/{noun}s/{{id}}/{verb}", **about, **answers(shape, 200, 409, takes=takes))(
            view
        )

    route("claim", assignments.claim, shapes.Claim, "Say that you are looking at it")
    route("release", assignments.release, shapes.Claim, "Leave it to anyone")
    route("handover", assignments.hand_over, shapes.Handover, "Hand it to a colleague or a group")


_assignment_routes(Call, shapes.Call, get_call)
_assignment_routes(Interrupt, shapes.Interrupt, get_interrupt)


@router.post(
    "/calls/{id}/overrule", **answers(shapes.Overruled, 200, 409, takes=shapes.NewOverrule)
)
def overrule_call(request: ApiRequest, id: UUID) -> HttpResponse:
    """For a block by the judge. The call stays `blocked`, and the same one may be made once."""
    body, actor = read_body(request, shapes.NewOverrule), request.auth
    with transaction.atomic():
        decision = Decision(message=body.reason, note=body.note or "")
        grant = overrules.overrule(id, decision, acting_user=actor)
        run = overrules.try_again(id, acting_user=actor) if body.try_again else None
    return reply(read_call(actor, id) | {"granted_until": grant.until, "new_run": run and run.id})


@router.post("/calls/{id}/try-again", **answers(shapes.Overruled, 200, 409))
def try_call_again(request: ApiRequest, id: UUID) -> HttpResponse:
    """Starts a run that tells the thread of an overruled call to make it again."""
    run = overrules.try_again(id, acting_user=request.auth)
    until = Call.objects.values_list("grant__until", flat=True).get(id=id)
    return reply(read_call(request.auth, id) | {"granted_until": until, "new_run": run.id})
