"""Gets the database running and migrated, however many processes try at once."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor

from nace_review.server.postgres import Postgres

MIGRATION_LOCK = 0x6E6163655F6D6967


@contextmanager
def running() -> Iterator[None]:
    if not settings.EMBEDDED:
        require_own_sessions()
        yield
        return
    with Postgres(settings.DATA_DIR).in_use():
        try:
            yield
        finally:
            connections.close_all()


def require_own_sessions() -> None:
    """Locks and prepared statements belong to a session, so no pooler may share sessions out."""
    if _session_of(connection) == connection.connection.info.backend_pid:
        return  # a pooler would have made up the process id that it gave at connection
    with closing(connection.copy()) as other:
        # Each asks twice in a row, or a pooler that takes two sessions in turn would pass.
        seen = [(each is other, _session_of(each)) for each in [connection, connection, other] * 4]
    if not len(set(seen)) == len({session for _, session in seen}) == 2:
        raise ImproperlyConfigured(
            "NACE_REVIEW_DATABASE_URL leads to a pooler that shares sessions between clients, as "
            "PgBouncer does in transaction mode. Nace Review keeps locks and prepared statements "
            "in its sessions. Connect to Postgres directly, or set pool_mode = session."
        )


def _session_of(client: Any) -> int:
    with client.cursor() as cursor:
        return int(cursor.execute("SELECT pg_backend_pid()").fetchone()[0])


@contextmanager
def migration_lock() -> Iterator[None]:
    # Polled, because CREATE INDEX CONCURRENTLY would wait for a session blocked on the lock.
    with connection.cursor() as cursor:
        while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [MIGRATION_LOCK]).fetchone()[0]:
            time.sleep(0.1)
    try:
        yield
    finally:
        connection.close()


def migrate() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        with migration_lock():
            call_command("migrate", verbosity=0, interactive=False)
