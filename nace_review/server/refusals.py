"""How refusals are worded: as a page for a browser, and under /api/ always as JSON."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.defaults import page_not_found, permission_denied

from nace_review.errors import Forbidden, NotFound
from nace_review.server.headers import Handler


def as_json(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    status = response.status_code
    if status < 400 or not f"{request.path}/".startswith(("/api/", "/langgraph/")):
        return response
    if response.get("Content-Type", "").startswith("application/json"):
        return response
    kept = {name: value for name, value in response.items() if not name.startswith("Content-")}
    detail = {
        400: "The request is malformed, or its host is not among NACE_REVIEW_ALLOWED_HOSTS.",
        404: "There is no such route. None ends in a slash, and /api/v1/docs lists them all.",
        405: f"This route takes {response.get('Allow')}, not {request.method}.",
        500: "The server failed, and its log says why. Read the state before you repeat a change.",
    }.get(status, HTTPStatus(status).phrase)
    if status == 404 and request.path.startswith("/langgraph"):
        detail = "This server does not support that route. /langgraph/openapi.json lists its own."
    return JsonResponse({"detail": detail}, status=status, headers=kept)


class RefusalMiddleware:
    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return as_json(request, self.get_response(request))

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Other refusals belong beside the form that caused them, so views show those."""
        if isinstance(error, Forbidden):
            return permission_denied(request, error)
        return page_not_found(request, error) if isinstance(error, NotFound) else None
