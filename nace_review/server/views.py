from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe

from nace_review.accounts.tokens import authenticate, bearer
from nace_review.db import offload
from nace_review.server import health
from nace_review.server.metrics import CONTENT_TYPE, exposition


def _report(parts: dict[str, bool]) -> JsonResponse:
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


@require_safe
async def healthz(request: HttpRequest) -> JsonResponse:
    return _report(await offload(health.own_health))


@require_safe
async def readyz(request: HttpRequest) -> JsonResponse:
    return _report(await offload(health.readiness))


@require_safe
async def metrics(request: HttpRequest) -> HttpResponse:
    """For the token that opens nothing else, or an operator's."""
    secret = bearer(request.headers.get("Authorization", ""))
    if not (settings.METRICS_TOKEN and constant_time_compare(secret, settings.METRICS_TOKEN)):
        actor = await offload(authenticate, secret)
        if actor is None:
            detail = {"detail": "Send the metrics token, or an operator's."}
            return JsonResponse(detail, status=401, headers={"WWW-Authenticate": "Bearer"})
        if not actor.is_operator:
            return JsonResponse({"detail": "Metrics need the operator role."}, status=403)
    return HttpResponse(await offload(exposition), content_type=CONTENT_TYPE)
