import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

from nace_review.server import postgres as embedded
from nace_review.server.postgres import Postgres, PostgresError

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def ask(server, query):
    with psycopg.connect(server.url) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def modes(path):
    return [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """In a private folder with an awkward name, too long for a socket."""
    parent = tmp_path_factory.mktemp("private")
    before = modes(parent)
    server = Postgres(parent / ("zoë's data, " * 9), durable=False)
    with server.in_use():
        assert modes(parent) == before
    return server


def test_the_last_user_to_leave_stops_it_and_the_data_stays(server):
    with server.in_use():
        with Postgres(server.data_dir).in_use():
            ask(server, "CREATE TABLE kept AS SELECT lower('É') AS letter")
        assert server.pid()
    assert server.pid() is None
    with server.in_use():
        assert ask(server, "TABLE kept") == "é"


def test_it_has_no_network_address_and_its_socket_is_private(server):
    with server.in_use():
        assert ask(server, "SHOW listen_addresses") == ""
        assert modes(server.socket_dir)[0] == modes(server.data_dir)[0] == 0o700


@pytest.mark.parametrize("before", ["as it is", "trusting", "without its password file"])
def test_it_asks_for_its_password_and_keeps_its_data(server, before):
    with server.in_use():
        ask(server, "CREATE TABLE IF NOT EXISTS earlier AS SELECT 7")
        if before == "trusting":
            ask(server, "ALTER ROLE nace PASSWORD NULL")
            (server.cluster / "pg_hba.conf").write_text("local all all trust\n")
    if before == "without its password file":
        (server.data_dir / "postgres-password").unlink()
        del server.password
    with server.in_use():
        assert ask(server, "TABLE earlier") == 7
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(server.url, password="a guess")


def test_it_comes_back_after_it_is_killed(server):
    with server.in_use():
        server.stop(signal.SIGKILL)
        server.start()
        assert ask(server, "SELECT 1") == 1
    assert server.pid() is None


def test_a_pid_file_that_outlived_a_reboot_neither_blocks_it_nor_harms_the_stranger(server):
    with server.in_use():
        lock = server.cluster / "postmaster.pid"
        rest = lock.read_text().partition("\n")[2]
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        lock.write_text(f"{stranger.pid}\n{rest}")
        server.stop()
        with server.in_use():
            assert ask(server, "SELECT 1") == 1
        assert stranger.poll() is None
        stranger.communicate(b"\n")


@as_root
def test_root_without_user_namespaces_uses_another_account_and_opens_no_parent(monkeypatch):
    monkeypatch.setattr(embedded, "needs_other_account", lambda: True)
    parent = Path(tempfile.mkdtemp(dir="/tmp"))
    server = Postgres(parent / "data", durable=False)
    try:
        with pytest.raises(PostgresError, match="Set NACE_REVIEW_DATA_DIR"), server.in_use():
            pass
        assert modes(parent)[0] == 0o700
        parent.chmod(0o755)
        # Binaries that the account cannot reach, as in a virtual environment in root's home.
        monkeypatch.setattr(Postgres, "_reachable", lambda self, path: path == self.data_dir)
        with server.in_use():
            assert ask(server, "SELECT 1") == 1
            assert Path(f"/proc/{server.pid()}").stat().st_uid != 0
            probe = ["test", "-e", server.socket_dir / ".s.PGSQL.5432"]
            assert subprocess.run(probe).returncode == 0
            assert subprocess.run(probe, user=65534, group=65534).returncode == 1
    finally:
        shutil.rmtree(parent)
