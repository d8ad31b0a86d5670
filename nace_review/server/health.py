"""What a load balancer or an orchestrator asks."""

from collections.abc import Callable
from datetime import timedelta

import redis
from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.db.models.functions import Now

from nace_review.worker.models import Worker

WORKER_SILENCE = timedelta(seconds=30)


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gt=Now() - WORKER_SILENCE)


def _postgres() -> bool:
    with connection.cursor() as cursor:
        return bool(cursor.execute("SELECT 1").fetchone())


def _redis() -> bool:
    with redis.from_url(settings.REDIS_URL, socket_connect_timeout=1, socket_timeout=1) as client:
        return bool(client.ping())


def _passes(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except Error:
        connection.close()
    except redis.RedisError:
        pass
    return False


def own_health() -> dict[str, bool]:
    """Whether this process can serve. Redis and workers may come and go without it."""
    return {"postgres": _passes(_postgres)}


def readiness() -> dict[str, bool]:
    parts = own_health()
    if not settings.EMBEDDED:
        parts["redis"] = _passes(_redis)
    parts["workers"] = parts["postgres"] and _passes(live_workers().exists)
    return parts
