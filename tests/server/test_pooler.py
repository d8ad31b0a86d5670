"""Start-up behind a real PgBouncer."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from django.db import connection

from nace_review.server.datadir import UNSHARE, needs_other_account
from nace_review.server.postgres import FALLBACK_ACCOUNT
from tests.support.programs import free_port, listening, need, wait_for


@contextmanager
def pgbouncer(folder, options):
    folder.chmod(0o755)  # it reads its file again after it has given up root
    port, database = free_port(), connection.settings_dict
    target = {key: database[key.upper()] for key in ("host", "port", "user", "password")}
    where = " ".join(f"{key}='{value}'" for key, value in target.items() if value)
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\nnace = dbname={database['NAME']} {where}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\n{options}\n"
    )
    command = [need("pgbouncer"), folder / "pgbouncer.ini"]
    if os.geteuid() == 0:  # it refuses root, so it runs as the embedded Postgres does
        command = (
            [*command, "-u", FALLBACK_ACCOUNT] if needs_other_account() else [*UNSHARE, *command]
        )
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: listening(port), what="PgBouncer", timeout=30)
            yield f"postgresql://nace@127.0.0.1:{port}/nace"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "works"),
    [
        ("pool_mode = session", True),
        ("pool_mode = transaction", False),
        ("pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2", False),
    ],
)
def test_a_pooler_that_shares_sessions_is_refused_before_any_lock(db, options, works):
    with TemporaryDirectory() as folder, pgbouncer(Path(folder), options) as url:
        env = {"NACE_REVIEW_DATABASE_URL": url, "NACE_REVIEW_REDIS_URL": "redis://127.0.0.1:1"}
        command = [Path(sys.executable).with_name("nace-review"), "migrate"]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert (done.returncode == 0, "transaction mode" in done.stderr) == (works, not works)
        if not works:
            with connection.cursor() as cursor:
                assert not cursor.execute(
                    "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
                ).rowcount
