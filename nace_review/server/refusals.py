"""Under /api/, the errors that Django words for a browser are JSON like all the others."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse

from nace_review.server.headers import Handler


def as_json(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    status = response.status_code
    if status < 400 or not f"{request.path}/".startswith("/api/"):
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
    return JsonResponse({"detail": detail}, status=status, headers=kept)


def json_under_api(get_response: Handler) -> Handler:
    return lambda request: as_json(request, get_response(request))
