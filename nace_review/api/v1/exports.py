"""The filtered history, as a file."""

from typing import Any

from django.http import StreamingHttpResponse
from ninja import Router

from nace_review.api.auth import ApiRequest
from nace_review.api.v1.paging import require_known_filters
from nace_review.api.wire import answers
from nace_review.reports import export
from nace_review.reports.filters import FilterForm, Filters

router = Router(tags=["Calls"])


def _described(content_type: str) -> dict[str, Any]:
    """The history's own form reads the filters, so that a page's query string works here."""
    text = {"schema": {"type": "string"}}
    parameters = [{"in": "query", "name": name, **text} for name in FilterForm.base_fields]
    responses = {200: {"description": "Newest first.", "content": {content_type: text}}}
    return answers(None, parameters=parameters, responses=responses)


def _filters(request: ApiRequest) -> Filters:
    require_known_filters(request, FilterForm.base_fields)
    return Filters.parse(request.GET)


@router.get("/calls.csv", **_described("text/csv"))
def export_csv(request: ApiRequest) -> StreamingHttpResponse:
    return export.response(request.auth, _filters(request), "csv")


@router.get("/calls.jsonl", **_described("application/x-ndjson"))
def export_json_lines(request: ApiRequest) -> StreamingHttpResponse:
    return export.response(request.auth, _filters(request), "jsonl")
