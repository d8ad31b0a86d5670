import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import redis

import gate
from nace_review.sandbox import files, process, services, trial
from nace_review.server.postgres import Postgres
from tests.support.programs import Redis, need

SECRET = "a-long-secret/of-ours-0123456789"


def connects(agent, address, protocol=0):
    family = "socket.AF_UNIX" if isinstance(address, str) else "socket.AF_INET"
    return agent.run(f"""
        try:
            with socket.socket({family}, socket.SOCK_STREAM, {protocol}) as client:
                client.connect({address!r})
            result = True
        except OSError:
            result = False
    """)


@pytest.fixture
def scaled(settings, postgres, redis_url):
    settings.DATABASE_URL, settings.REDIS_URL, settings.EMBEDDED = postgres.url, redis_url, False
    return f"{postgres.socket_dir}/.s.PGSQL.5432", ("127.0.0.1", int(redis_url[18:-2]))


@pytest.fixture
def weaknesses(project, settings, monkeypatch):
    settings.AGENTS_DIR = project
    monkeypatch.setattr(trial, "DOCKER_SOCKET", str(project / "no-docker"))
    return lambda: " ".join(process.weaknesses.__wrapped__())


def test_the_data_folder_cannot_be_read_changed_or_swapped(layers, start, settings):
    agent = start()
    for command in (
        "cat state/data/secret-key",
        "echo mine > state/data/secret-key",
        "touch state/data/new",
        "rm state/data/secret-key",
        "ln state/data/secret-key copy && cat copy",
        "mv state/data state/old",
        "mv state old",
        "mv ../project ../old",
        f"cat /proc/{os.getpid()}/root{settings.DATA_DIR}/secret-key",
        f"cat /proc/$PPID/root{settings.DATA_DIR}/secret-key",
        "unshare -rm sh -c 'umount state/data; cat state/data/secret-key'",
    ):
        assert not agent.can(command), command
    assert os.listdir(settings.DATA_DIR) == ["secret-key"]
    assert (settings.DATA_DIR / "secret-key").read_text() == "the key"


def test_a_project_inside_the_data_folder_is_all_that_shows_of_it(layers, start, settings):
    (settings.DATA_DIR / "agents").mkdir()
    agent = start(folder=settings.DATA_DIR / "agents")
    assert agent.can("echo a > new && cat new")
    assert not agent.can("cat ../secret-key")


def test_the_servers_code_cannot_be_changed(layers, start):
    agent = start()
    packages = Path(sysconfig.get_path("purelib"))
    for file in (gate.__file__, process.REAPER, os.__file__, pytest.__file__):
        assert agent.can(f"cat {file}")
        assert not agent.can(f": >> {file}")
    assert not agent.can(
        f"{sys.executable} -c 'import tempfile as t; t.TemporaryFile(dir=\"{packages}\")'"
    )


def test_the_server_cannot_be_read_or_signalled(layers, start):
    agent = start()
    for pid in (os.getpid(), agent.value("os.getppid()")):
        assert not agent.can(f": < /proc/{pid}/environ")
        assert not agent.can(f": < /proc/{pid}/mem")
        assert layers == "namespaces" or not agent.can(f"kill -0 {pid}")
    assert agent.value("open('/proc/self/oom_score_adj').read()") == "1000\n"
    assert agent.can("grep -E 'CapEff:.0{15}[0b]' /proc/self/status")


def test_files_with_our_secrets_are_hidden_and_the_projects_own_are_not(
    layers, start, project, monkeypatch
):
    monkeypatch.setenv("NACE_API_KEY", SECRET)
    (project / ".env.production").write_text(f"export NACE_API_KEY='{SECRET}'\n")
    (project / ".env").write_text("OPENAI_API_KEY=theirs\n")
    (project / "nace.dump").write_text("everything")
    files.note_backup(project / "nace.dump")
    shown = start().value("shell('cat .env .env.production nace.dump').stdout")
    assert shown == "OPENAI_API_KEY=theirs\n"


def test_an_agent_gets_the_deployments_variables_but_none_of_our_secrets(
    start, scaled, settings, monkeypatch
):
    settings.EMAIL_HOST_PASSWORD = "mail"
    kept = {"OPENAI_API_KEY": "theirs", "NACE_REVIEW_EXAMPLE_MODEL": "a:b", "BOX": "/var/mail"}
    dropped = {
        "NACE_API_KEY": SECRET,
        "COPY": f"Bearer {SECRET}",
        "ENCODED": "https://me:" + SECRET.replace("/", "%2F") + "@example.com",
        "SIGNING": settings.SECRET_KEY,
        "DATABASE_URL": settings.DATABASE_URL,
        "SMTP_PASSWORD": "mail",
        "PGPASSWORD": "short",
        "PGUSER": "nace",
    }
    for name, value in (kept | dropped).items():
        monkeypatch.setenv(name, value)
    own = {"OPENAI_API_KEY": "loses", "NACE_REVIEW_TOKEN": "x", "PGDATABASE": "shop", "A": "é"}
    found = start(env=own).value("dict(os.environ)")
    assert found.items() >= (kept | {"PGDATABASE": "shop", "A": "é"}).items()
    assert not found.keys() & {*dropped, "NACE_REVIEW_TOKEN", "NACE_REVIEW_DATA_DIR"}


def test_the_embedded_postgres_is_out_of_reach(layers, start, settings, postgres):
    settings.DATA_DIR = postgres.data_dir
    assert not connects(start(), f"{postgres.socket_dir}/.s.PGSQL.5432")


def test_a_socket_folder_outside_the_data_folder_is_out_of_reach(start, settings, monkeypatch):
    server = Postgres(settings.DATA_DIR / ("long" * 20), durable=False)
    monkeypatch.setitem(settings.DATABASES["default"], "HOST", str(server.socket_dir))
    with server.in_use():
        assert server.socket_dir.parent == Path("/tmp")
        assert not connects(start(), f"{server.socket_dir}/.s.PGSQL.5432")


def test_scaled_modes_services_are_out_of_reach_and_others_are_not(layers, start, scaled, tmp_path):
    database, queue = scaled
    with socket.create_server(("127.0.0.1", 0)) as own, socket.socket(socket.AF_UNIX) as local:
        local.bind(path := os.path.relpath(tmp_path / "project" / "s"))
        local.listen()
        agent = start()
        assert connects(agent, own.getsockname())
        assert connects(agent, os.path.basename(path))
    assert not connects(agent, database)
    if layers != "namespaces":
        assert not connects(agent, queue)
        assert not connects(agent, queue, socket.IPPROTO_MPTCP)


def test_the_usual_port_stays_open_only_if_our_service_asks_for_a_password(
    scaled, settings, monkeypatch
):
    server = Redis()
    server.start()
    try:
        monkeypatch.setattr(services, "REDIS_PORT", server.port)
        settings.REDIS_URL = server.url
        assert services.closed_ports() == {server.port}
        with redis.Redis.from_url(server.url) as client:
            client.config_set("requirepass", "sesame")
        settings.REDIS_URL = server.url.replace("//", "//:sesame@")
        assert services.closed_ports() == set()
    finally:
        server.stop()


def test_an_agents_shell_cannot_make_a_token(start):
    command = (
        f"{sys.executable} -c 'from nace_review.cli import main; main()' tokens create --user a"
    )
    assert "An agent can't run" in start().value(f"shell({command!r}).stderr")


def test_ordinary_work_goes_on(layers, start, project, settings, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    if layers == "landlock":  # which can't both hide a folder and open the one around it
        settings.DATA_DIR = Path(shutil.move(settings.DATA_DIR, tmp_path / "data"))
    agent = start()
    for command in (
        "echo a > new && mkdir deep && mv new deep/ && ln deep/new again",
        "echo a > ~/new && ln ~/new linked",
        'rm "$(mktemp)"',
        f"{need('git')} init -q repo",
        "cd repo && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty",
        f'{need("node")} -e \'require("child_process").execSync("true")\'',
        "sleep 60 & kill $!",
        f"{sys.executable} -c 'import os; os.openpty()'",
    ):
        assert agent.can(command), command


def test_a_browser_works(layers, start, scaled):
    path = need("chromium", "chromium-browser", "google-chrome")
    title = start().run(f"""
        from playwright.sync_api import sync_playwright
        with sync_playwright() as playwright:
            flags = ["--disable-gpu", "--disable-background-networking"]
            page = playwright.chromium.launch(executable_path={path!r}, args=flags).new_page()
            page.set_content("<title>Here</title>")
            result = page.title()
    """)
    assert title == "Here"


def test_each_missing_layer_is_named(layers, weaknesses, scaled, project):
    found = weaknesses()
    assert (found == "") == (layers == "both")
    assert "data folder" not in found
    assert ("signal" in found) == ("can use Redis" in found) == (layers == "namespaces")
    assert (f"can't add files directly in {project}" in found) == (layers == "landlock")


def test_with_no_layer_an_agent_still_runs_and_that_is_said(weaknesses, start, monkeypatch):
    monkeypatch.setattr(process, "has_namespaces", lambda: False)
    monkeypatch.setattr(process.landlock, "version", lambda: 0)
    assert start().can("cat state/data/secret-key")
    assert "An agent can read the data folder" in weaknesses()


def test_a_project_that_the_server_imports_from_is_named(weaknesses, project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project / "src"))
    (project / "src").mkdir()
    assert f"The server imports from {project / 'src'}" in weaknesses()


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_it_holds_for_an_ordinary_user_too():
    if not process.has_namespaces():
        pytest.skip("needs user namespaces")
    user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    chosen = "(cannot or ordinary_work or missing_layer or out_of_reach) and not namespaces"
    command = [*user, sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
