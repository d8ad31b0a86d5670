"""Celery only wakes workers: a task says that a run has work, and Postgres holds the state."""

import os
from typing import Any

from celery import Celery, signals
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "nace_review.settings")

# Not the current app, since an agent's tools may have a Celery of their own. No Django fix-up,
# which would close the database connection around every task.
app = Celery("nace_review", fixups=[], set_as_current=False, include=["nace_review.worker.tasks"])
app.conf.update(
    # Unlike broker_url, these two are not overridden by an agent's CELERY_BROKER_URL.
    broker_read_url=settings.REDIS_URL or "memory://",
    broker_write_url=settings.REDIS_URL or "memory://",
    broker_transport_options={
        # A message that is lost costs a second: the next sweep finds its run.
        "ack_emulation": False,
        "max_retries": 0,
        "socket_connect_timeout": 1,
        "socket_timeout": 2,
        "socket_keepalive": True,
    },
    broker_connection_timeout=1,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,
    task_default_queue="nace_review",
    task_ignore_result=True,
    worker_pool="solo",
    worker_concurrency=1,
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
)


@signals.setup_logging.connect
def keep_our_logging(**kwargs: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""
