"""Tells a worker that a run is queued. If the message is lost, a sweep finds the run in seconds."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from uuid import UUID

from django.conf import settings

from nace_review.runs.events import after_commit

TASK = "nace_review.advance"
log = logging.getLogger(__name__)
_local: Callable[[UUID], None] | None = None
_quiet_until = 0.0


def wake_locally(dispatch: Callable[[UUID], None] | None) -> None:
    """In a process that executes runs, it takes up the ones that it queues itself."""
    global _local
    _local = dispatch


def wake(run_id: UUID) -> None:
    after_commit(lambda: _send(run_id))


def _send(run_id: UUID) -> None:
    if _local:
        _local(run_id)
    else:
        send_task(TASK, run_id)


def send_task(name: str, key: UUID) -> None:
    global _quiet_until
    if not settings.EMBEDDED and time.monotonic() > _quiet_until:
        from nace_review.celery import app  # slow to import, and embedded mode has no use for it

        try:
            # The least that Celery's message protocol asks for, which is quicker than `send_task`.
            with app.producer_pool.acquire(block=True) as producer:
                producer.publish(
                    [[str(key)], {}, {}],
                    routing_key=app.conf.task_default_queue,
                    headers={"task": name, "id": str(key)},
                )
        except Exception as error:
            _quiet_until = time.monotonic() + 1  # so that requests don't each wait for Redis
            log.warning("Redis did not take a wake-up: %s", type(error).__name__)
