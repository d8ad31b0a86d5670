"""Gets the database running and migrated, however many processes try at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor

from nace_review.server.postgres import Postgres

MIGRATION_LOCK = 0x6E6163655F6D6967


@contextmanager
def running() -> Iterator[None]:
    if not settings.EMBEDDED:
        yield
        return
    with Postgres(settings.DATA_DIR).in_use():
        try:
            yield
        finally:
            connections.close_all()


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
