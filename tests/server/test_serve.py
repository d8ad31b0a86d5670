"""`serve` and the other commands, in embedded mode, as real processes."""

import re
import signal
import socket
import subprocess
import sys

import psycopg
import pytest
from django.core.management import call_command

from nace_review.accounts.roles import Role
from tests.server.payments import approve, hold, paid, payer_stack
from tests.support.programs import free_port, wait_for
from tests.support.stack import COMMAND, Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with payer_stack(tmp_path_factory.mktemp("serve") / "a folder", demo=True) as stack:
        yield stack


@pytest.fixture(scope="module")
def api(stack):
    return stack.client("ada", *Role)


def test_the_demo_prints_a_link_that_signs_in_with_every_role(stack):
    link = wait_for(lambda: re.search(r"Sign in: +(\S+)", stack.web.log))[1]
    visitor = stack.client()
    assert visitor.get(link).headers["location"] == "/"
    account = visitor.get("/account/")
    assert all(role in account.text for role in Role)
    assert "default-src 'self'" in account.headers["content-security-policy"]
    for asset in re.findall(r'"(/static/[^"]+)"', account.text + visitor.get("/admin/").text):
        assert visitor.get(asset).status_code == 200, asset


def test_a_taken_port_is_one_line(stack):
    done = stack.run("serve", "--port", stack.port, check=False)
    assert done.returncode == 1
    assert re.fullmatch(rf"Cannot listen on 127.0.0.1:{stack.port}: .* in use\..*\n", done.stderr)


def test_a_second_server_on_the_same_data_says_where_the_first_is(stack):
    assert stack.url in stack.run("serve", "--port", free_port(), check=False).stderr


def test_metrics_are_for_operators(stack, api):
    hold(api, "Metrics Ltd")
    assert 'nace_review_pending_calls{agent="payer"} 1.0' in api.get("/metrics").text
    assert stack.client().get("/metrics").status_code == 401
    assert stack.client("rita", "reviewer").get("/metrics").status_code == 403


def test_uploads_that_stall_do_not_hold_pages_up(stack):
    stalled = [socket.create_connection(("127.0.0.1", stack.port)) for _ in range(20)]
    for each in stalled:
        each.sendall(b"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
    assert stack.client().get("/accounts/login/").status_code == 200
    for each in stalled:
        each.close()


def test_the_server_restarts_a_postgres_that_died(stack, api):
    stack.postgres.stop(signal.SIGQUIT)
    wait_for(lambda: api.get("/readyz").status_code == 200)
    approve(api, hold(api, "Phoenix"))
    assert paid(stack) == ["Phoenix"]


def test_a_waiting_run_outlasts_a_kill_and_ctrl_c_stops_everything(stack, api):
    call, cookies = hold(api, "Later"), stack.session("ada")
    stack.web.restart(signal.SIGKILL)
    approve(api, call)
    assert cookies.get("/account/").status_code == 200
    assert stack.web.stop(signal.SIGINT) == 0
    assert stack.postgres.pid() is None
    assert paid(stack).count("Later") == 1


def test_a_second_ctrl_c_gives_up_on_a_stuck_tool_and_exits_cleanly(tmp_path):
    # With this much patience, only the second Ctrl-C can end the wait.
    script = (
        "import django, os; os.environ['DJANGO_SETTINGS_MODULE'] = 'nace_review.settings';"
        "django.setup(); from nace_review.worker import runner; runner.GRACE = 600;"
        "from nace_review import cli; cli.main()"
    )
    with payer_stack(tmp_path, command=[sys.executable, "-c", script]) as stack:
        api = stack.client("ada", *Role)
        api.post(f"/api/v1/calls/{hold(api, 'Stuck')['id']}/decision", json={"type": "approve"})
        wait_for(lambda: paid(stack))
        stack.web.popen.send_signal(signal.SIGINT)
        wait_for(lambda: "Tools that are running get" in stack.web.log)
        assert stack.web.stop(signal.SIGINT) == 0
        assert stack.postgres.pid() is None


def test_commands_that_start_at_once_share_one_new_postgres_and_stop_it(tmp_path):
    stack = Stack(tmp_path)
    adding = [subprocess.Popen([*COMMAND, "users", "add", name], env=stack.env) for name in "ab"]
    assert [process.wait(120) for process in adding] == [0, 0]
    assert stack.postgres.pid() is None
    with stack.postgres.in_use():
        assert stack.sql("SELECT count(*) FROM auth_user") == [(2,)]
        for table in ("audit_entry", "audit_link"):
            with pytest.raises(psycopg.Error, match="append-only"):
                stack.sql(f"TRUNCATE {table}")
    stack.close()


def test_variables_for_an_agents_own_postgres_do_not_reach_the_embedded_one(stack, monkeypatch):
    theirs = {
        "PGHOSTADDR": "not an address",
        "PGOPTIONS": "-c search_path=theirs",
        "PGCHANNELBINDING": "require",
        "PGREQUIREAUTH": "scram-sha-256",
        "PGTARGETSESSIONATTRS": "standby",
    }
    monkeypatch.setattr(stack, "env", stack.env | theirs)
    assert "intact" in stack.run("audit", "verify").stdout
    stack.run("backup", stack.folder / "copy")
    assert (stack.folder / "copy").stat().st_size


@pytest.mark.parametrize(
    "name, value, cause",
    [
        ("DATABASE_URL", "postgresql://127.0.0.1/nace", "Set both"),
        ("PUBLIC_URL", "review.example", "must start with https://"),
        ("AGENTS_DIR", "nowhere", "is not a folder"),
        ("RATE_LIMIT", "lots", "must be a whole number"),
        ("DATA_DIR", sys.executable, "Cannot use the data folder"),
    ],
)
def test_a_bad_setting_stops_start_up_in_one_line(tmp_path, name, value, cause):
    stack = Stack(tmp_path, env={f"NACE_REVIEW_{name}": value})
    (line,) = stack.run("check", check=False).stderr.splitlines()
    assert cause in line
    stack.close()


@pytest.mark.parametrize("scaled", [False, True], ids=["serve", "worker"])
def test_a_failed_self_test_exits_with_78(tmp_path, scaled):
    script = (
        "from gate.langchain import hook; from nace_review import cli; "
        "hook.install = lambda: 0; cli.main()"
    )
    stack = Stack(tmp_path, scaled=scaled, command=[sys.executable, "-c", script])
    with stack.postgres.in_use():
        done = stack.run(*(["worker"] if scaled else ["serve", "--port", 0]), check=False)
    stack.close()
    assert done.returncode == 78
    assert "self-test failed" in done.stderr


def test_a_worker_whose_judge_is_misconfigured_takes_up_no_runs(tmp_path):
    stack = Stack(tmp_path, scaled=True, env={"NACE_BASE_URL": "localhost:9000"})
    with stack.postgres.in_use():
        done = stack.run("worker", check=False)
    stack.close()
    assert done.returncode == 78
    assert "NACE_BASE_URL" in done.stderr


def test_a_client_command_does_not_import_django():
    command = [COMMAND[0], "-X", "importtime", COMMAND[1], "approvals", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "nace_review.client" in imports
    assert "django" not in imports


def test_every_model_change_has_its_migration(db):
    call_command("makemigrations", check=True, dry_run=True)
