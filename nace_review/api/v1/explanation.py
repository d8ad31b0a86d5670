"""Why a call got its ruling."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from gate.core.policy import Policy, Thresholds
from gate.evidence import Evidence
from nace_review.api.auth import ApiRequest
from nace_review.api.v1 import shapes
from nace_review.api.v1.calls import CallQuery, find_calls, show_row
from nace_review.api.wire import reply
from nace_review.errors import NotFound
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.models import Brief, Call

router = Router(tags=["Calls"])


class Explanation(shapes.Call):
    policy_version: int | None
    thresholds: Thresholds = Field(description="Of the policy that ruled.")
    request: str = Field(description="The user's latest words before the call.")
    notes: list[str] = Field(description="What the judge did not get to see.")
    sources: list[dict[str, Any]] = Field(description="Where each argument's value came from.")


@router.get("/calls/{id}/explanation", response=shapes.answers(Explanation))
def explain_call(request: ApiRequest, id: UUID) -> HttpResponse:
    rows = find_calls(request.auth, CallQuery(limit=1), id)
    if not rows:
        raise NotFound("There is no such call.")
    call = Call.objects.select_related("policy", "run").get(id=id)
    brief = Brief.objects.filter(call_id=id).first() or Brief()  # retention may have removed it
    policy = call.policy.content if call.policy else Policy()
    sources = [
        {"path": each.path, "origin": each.origin, "tool": each.tool, "planted": each.planted}
        for each in Evidence.from_json(brief.evidence).findings
    ]
    context = {"request": brief.latest_request, "notes": brief.notes, "sources": sources}
    return reply(
        {
            **show_row(rows[0]),
            "policy_version": call.policy and call.policy.number,
            "thresholds": policy.thresholds.model_dump(),
            **thread_masker(call.run.thread_id).text(context),
        }
    )
