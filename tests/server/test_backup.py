from types import SimpleNamespace

import pytest

from nace_review.accounts.roles import Role
from tests.server.payments import approve, hold, paid, payer_stack


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """Taken from a live embedded server, with a run that waits."""
    folder = tmp_path_factory.mktemp("backup")
    with payer_stack(folder) as stack:
        token = stack.token("ada", *Role)
        call = hold(stack.client(token=token), "Zoë \x00 Ltd")
        head = stack.run("audit", "verify").stdout.split()[-1]
        stack.run("backup", "nightly copy.dump")
    return SimpleNamespace(file=folder / "nightly copy.dump", token=token, call=call, head=head)


@pytest.mark.parametrize("scaled", [False, True], ids=["embedded", "outside Postgres"])
def test_a_waiting_run_is_resumed_from_a_backup(backup, tmp_path, scaled):
    stack = payer_stack(tmp_path, scaled=scaled)
    with stack.postgres.in_use():
        stack.run("restore", backup.file)
    with stack:
        approve(stack.client(token=backup.token), backup.call)
        assert paid(stack) == ["Zoë \x00 Ltd"]
        stack.run("audit", "verify", "--head", backup.head)


def test_a_backup_is_private_and_a_restore_is_whole_or_nothing(backup, tmp_path):
    assert backup.file.stat().st_mode & 0o777 == 0o600
    (tmp_path / "cut").write_bytes(backup.file.read_bytes()[:-300])
    stack = payer_stack(tmp_path)
    with stack.postgres.in_use():
        assert "pg_restore: error" in stack.run("restore", "cut", check=False).stderr
        assert stack.sql("SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []
        stack.sql("CREATE TABLE precious ()")
        assert "never overwrites" in stack.run("restore", backup.file, check=False).stderr
    stack.close()
