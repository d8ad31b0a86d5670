"""A call's screenshots, for those who may see the call."""

from __future__ import annotations

from uuid import UUID

from django.http import Http404, HttpResponse
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe

from nace_review.accounts.access import ActorRequest, requires
from nace_review.ledger.models import Call
from nace_review.runs.images import load_image


@require_safe
@requires()
def image(request: ActorRequest, call_id: UUID, digest: str) -> HttpResponse:
    calls = Call.objects.visible_to(request.actor).values_list(
        "run__thread_id", "brief__images", "stored_result__shown"
    )
    thread_id, before, result = calls.filter(id=call_id).first() or ("", None, None)
    if digest not in [*(before or ()), *(result or {}).get("images", ())]:
        raise Http404
    return serve_image(request, thread_id, digest)


def serve_image(request: ActorRequest, thread_id: str, digest: str) -> HttpResponse:
    # A browser may keep the bytes, but must ask each time, so withdrawn access holds at once.
    headers = {"ETag": f'"{digest}"', "Cache-Control": "private, no-cache"}
    unchanged = get_conditional_response(request, headers["ETag"])
    if unchanged:
        return HttpResponse(status=unchanged.status_code, headers=headers)
    found = load_image(thread_id, digest)
    if found is None:
        raise Http404
    return HttpResponse(found[0], content_type=found[1], headers=headers)
