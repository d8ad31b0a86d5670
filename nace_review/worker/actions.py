"""Keeps the list of processes that execute runs, which readiness and metrics read."""

import os
import socket
from datetime import timedelta
from uuid import UUID

from django.db.models.functions import Now

from nace_review.worker.models import Worker


def report(worker_id: UUID, runs: int) -> None:
    state = {"name": f"{socket.gethostname()}:{os.getpid()}", "seen_at": Now(), "runs": runs}
    if not Worker.objects.filter(id=worker_id).update(**state):
        Worker.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
        Worker.objects.create(id=worker_id, **state)


def sign_off(worker_id: UUID) -> None:
    Worker.objects.filter(id=worker_id).delete()
