"""Keeps the list of processes that execute runs, and notices when their database is a copy."""

import os
import socket
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from nace_review import db
from nace_review.ledger.restores import mark_restored
from nace_review.worker.models import Database, Worker

# A dump is restored into another cluster or table, and recovery to a point starts a new timeline.
_IDENTITY = """
SELECT concat_ws(' ', system_identifier, timeline_id, 'runs_run'::regclass::oid) AS identity
FROM pg_control_system(), pg_control_checkpoint()
"""


@transaction.atomic
def notice_restore(*, certain: bool = False) -> None:
    """Call it before any run is taken up. It also sees a restore that Postgres's own tools made."""
    identity = db.query(_IDENTITY)[0]["identity"]
    known, _ = Database.objects.select_for_update().get_or_create(
        id=1, defaults={"identity": identity}
    )
    if certain or known.identity != identity:
        mark_restored()
        Database.objects.update(identity=identity)


def report(worker_id: UUID, runs: int) -> None:
    state = {"name": f"{socket.gethostname()}:{os.getpid()}", "seen_at": Now(), "runs": runs}
    if not Worker.objects.filter(id=worker_id).update(**state):
        Worker.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
        Worker.objects.create(id=worker_id, **state)


def sign_off(worker_id: UUID) -> None:
    Worker.objects.filter(id=worker_id).delete()
