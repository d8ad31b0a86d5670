from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from nace_review.server import health


def _report(parts: dict[str, bool]) -> JsonResponse:
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


@require_safe
async def healthz(request: HttpRequest) -> JsonResponse:
    from nace_review.db import offload

    return _report(await offload(health.own_health))


@require_safe
async def readyz(request: HttpRequest) -> JsonResponse:
    from nace_review.db import offload

    return _report(await offload(health.readiness))
