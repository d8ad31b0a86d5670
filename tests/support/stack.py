"""The real product, as processes.

    with Stack(tmp_path, scaled=True, agents_dir=folder, env={"NACE_BASE_URL": url}) as stack:
        api = stack.client("dev", "developer")        # httpx, with a token; adds the user
        page = stack.page(browser, "rita", "reviewer")  # signed in
        stack.workers[0].kill(); stack.workers[0].start()
        stack.web.restart(); stack.restart_postgres(); stack.redis.stop(); stack.redis.start()

Each process has a `.log`. With NACE_REVIEW_LOG_LEVEL=debug in `env`, it has exceptions' text too.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from nace_review.accounts import tokens
from nace_review.server.postgres import Postgres
from tests.support.programs import Redis, free_port, wait_for

PASSWORD = "correct-horse-battery"
COMMAND = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]


class Process:
    def __init__(self, stack, name, args, ready):
        self.stack, self.name, self.args, self.ready = stack, name, args, ready
        self.log_path = stack.folder / f"{name}.log"
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self, wait=True):
        with self.log_path.open("a") as log:
            self.popen = subprocess.Popen(
                [*self.stack.command, *self.args],
                env=self.stack.env,
                cwd=self.stack.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        def ready():
            assert self.popen.poll() is None, f"{self.name} exited:\n{self.log}"
            return self.ready()

        wait_for(ready, timeout=120, what=f"{self.name} (see {self.log_path})")

    def stop(self, how=signal.SIGTERM):
        """Return its exit code."""
        if self.popen is None:
            return None
        self.popen.send_signal(how)
        try:
            return self.popen.wait(60)
        finally:
            self.popen.kill()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()


class Stack:
    def __init__(
        self,
        folder,
        *,
        scaled=False,
        workers=1,
        agents_dir=None,
        env=None,
        demo=False,
        durable=False,
        command=COMMAND,
    ):
        """`durable` turns fsync on in scaled mode's Postgres; the embedded one always has it."""
        self.folder, self.scaled, self.command = Path(folder), scaled, command
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = self.folder / "data"
        self.postgres = (
            Postgres(self.folder / "pg", durable=durable) if scaled else Postgres(self.data_dir)
        )
        self.redis = Redis() if scaled else None
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("NACE_", "DJANGO_"))}
        self.env["NACE_REVIEW_DATA_DIR"] = str(self.data_dir)
        self.env["NACE_REVIEW_ENCODER"] = "off"  # so that no result hangs on reaching a hub
        if scaled:
            self.env["NACE_REVIEW_DATABASE_URL"] = self.postgres.url
            self.env["NACE_REVIEW_REDIS_URL"] = self.redis.url
        if agents_dir:
            self.env["NACE_REVIEW_AGENTS_DIR"] = str(agents_dir)
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        serve = ["serve", "--port", str(self.port), *(["--demo"] if demo else [])]
        self.web = Process(self, "web", serve, self._is_healthy)
        self.workers = []
        self.others = []  # More processes, to start and stop with the rest.
        for _ in range(workers if scaled else 0):
            self.add_worker(start=False)
        self._cleanup = ExitStack()
        self._probe = self._cleanup.enter_context(httpx.Client(trust_env=False, timeout=1))

    @property
    def processes(self):
        return [self.web, *self.workers, *self.others]

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()

    def start(self):
        if self.scaled:
            self.redis.start()
            self.postgres.start()
        for process in self.processes:
            process.start(wait=False)
        for process in self.processes:
            process.wait_until_ready()
        return self

    def close(self):
        with suppress(Exception):  # The browser may have gone first.
            self._cleanup.close()
        for process in self.processes:
            process.kill()
        if self.redis:
            self.redis.stop()
        self.postgres.stop(signal.SIGQUIT)

    def add_worker(self, start=True):
        name = f"worker-{len(self.workers)}"
        worker = Process(self, name, ["worker"], lambda: f"{worker.pid} is ready" in worker.log)
        self.workers.append(worker)
        if start:
            worker.start()
        return worker

    def restart_postgres(self, how=signal.SIGQUIT):
        """By default it crashes, and recovers from its log."""
        self.postgres.stop(how)
        self.postgres.start()

    def _is_healthy(self):
        with suppress(httpx.TransportError):
            return self._probe.get(f"{self.url}/healthz").status_code == 200

    def run(self, *args, env=None, check=True, input=""):
        """Run a `nace-review` command to its end."""
        done = subprocess.run(
            [*self.command, *map(str, args)],
            env=self.env | (env or {}),
            cwd=self.folder,
            input=input,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def sql(self, query, *params):
        with psycopg.connect(self.postgres.url, autocommit=True) as connection:
            cursor = connection.execute(query, params or None)
            return cursor.fetchall() if cursor.description else []

    def user(self, name, *groups):
        """Add a user with PASSWORD, unless there is one, and put them in these roles or groups."""
        quick_hash = PBKDF2PasswordHasher().encode(PASSWORD, "a-salt-for-the-test-stack", 1)
        self.sql(
            "INSERT INTO auth_user (username, password, is_superuser, is_staff, is_active,"
            " first_name, last_name, email, date_joined)"
            " VALUES (%s, %s, false, false, true, '', '', '', now()) ON CONFLICT DO NOTHING",
            name,
            quick_hash,
        )
        for group in map(str, groups):
            self.sql("INSERT INTO auth_group (name) VALUES (%s) ON CONFLICT DO NOTHING", group)
            self.sql(
                "INSERT INTO auth_user_groups (user_id, group_id) SELECT u.id, g.id"
                " FROM auth_user u, auth_group g WHERE u.username = %s AND g.name = %s"
                " ON CONFLICT DO NOTHING",
                name,
                group,
            )
        return name

    def token(self, name, *groups):
        secret = tokens.new_secret()
        self.sql(
            "INSERT INTO accounts_token (name, digest, hint, user_id, agent_slug, created_at)"
            " SELECT '', %s, '', id, '', now() FROM auth_user WHERE username = %s",
            tokens.digest_of(secret),
            self.user(name, *groups),
        )
        return secret

    def agent_token(self, slug):
        return self.run("tokens", "create", "--agent", slug).stdout.strip()

    def client(self, name=None, *groups, token=None):
        """An httpx client for this server: with a user's token, the token given, or none."""
        token = token or (name and self.token(name, *groups))
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self._cleanup.callback(client.close)
        return client

    def session(self, name, *groups):
        """An httpx client that has signed in, and sends the CSRF header."""
        client = self.client()
        client.get("/accounts/login/")
        form = {"username": self.user(name, *groups), "password": PASSWORD}
        headers = {"X-CSRFToken": client.cookies["csrftoken"]}
        assert client.post("/accounts/login/", data=form, headers=headers).status_code == 302
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client

    def page(self, browser, name, *groups, **options):
        """A blank, signed-in Playwright page, on which `goto("/")` reaches this server."""
        options = {"base_url": self.url, "viewport": {"width": 1360, "height": 900}} | options
        context = browser.new_context(**options)
        self._cleanup.callback(context.close)
        cookies = self.session(name, *groups).cookies.items()
        context.add_cookies([{"name": k, "value": v, "url": self.url} for k, v in cookies])
        return context.new_page()
