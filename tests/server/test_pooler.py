"""Start-up behind a real PgBouncer."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from django.db import connection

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
    # It won't run as root, so it takes the account that Postgres has.
    with connection.cursor() as cursor:
        (data,) = cursor.execute("SHOW data_directory").fetchone()
    user = ["-u", Path(data).owner()] if os.geteuid() == 0 else []
    with subprocess.Popen([need("pgbouncer"), *user, folder / "pgbouncer.ini"]) as process:
        try:
            wait_for(lambda: listening(port), what="PgBouncer", timeout=10)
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
