"""Aegra, with its best durable settings, on a Postgres and a Redis like ours."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import httpx
from langgraph_sdk.client import LangGraphClient

from benchmarks.measure import cpu_seconds
from benchmarks.side_by_side import pause
from nace_review.server.postgres import Postgres
from tests.support.programs import Redis, free_port, wait_for

HERE = Path(__file__).parent
VENV = HERE / ".peer"
VERSION = "0.11.0"
PACKAGES = [f"aegra-api=={VERSION}", f"aegra-cli=={VERSION}", "uvloop", "httptools"]
SHARED = ("langchain", "langchain-core", "langgraph", "langgraph-checkpoint-postgres")


def newer_python(minor=12):
    named = [
        os.environ.get("PEER_PYTHON"),
        sys.executable,
        "python3.13",
        "python3.12",
        "python3.14",
    ]
    others = sorted(Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python"))
    check = f"import sys; sys.exit(sys.version_info < (3, {minor}))"
    for python in filter(None, [*(name and shutil.which(name) for name in named), *others]):
        if subprocess.run([python, "-c", check], capture_output=True).returncode == 0:
            return python
    sys.exit(f"This peer needs Python 3.{minor} or newer. Name one in PEER_PYTHON.")


def install():
    """Into an environment of its own, with the same LangGraph as ours."""
    if not (VENV / "ready").exists():
        print("Installing Aegra", file=sys.stderr)
        subprocess.run([newer_python(), "-m", "venv", "--clear", VENV], check=True)
        pins = [f"{name}=={version(name)}" for name in SHARED]
        subprocess.run([VENV / "bin/pip", "install", "--quiet", *PACKAGES, *pins], check=True)
        (VENV / "ready").touch()


class Aegra:
    agent = "payer"

    def __init__(self, folder, servers):
        self.folder, self.name = folder, f"aegra_{servers}"
        self.postgres, self.redis = Postgres(folder / "pg"), Redis()
        self.urls = [f"http://127.0.0.1:{free_port()}" for _ in range(servers)]
        self.servers, self.lists = [], servers == 1

    def __enter__(self):
        install()
        self.folder.mkdir(exist_ok=True)
        self.postgres.start()
        self.redis.start()
        shutil.copy(HERE / "project/agents.py", self.folder)
        graphs = {name: f"./agents.py:{name}" for name in ("payer", "talker")}
        (self.folder / "aegra.json").write_text(json.dumps({"graphs": graphs}))
        env = os.environ | {
            "BENCH_PEER": "1",
            "DATABASE_URL": "postgresql://nace@/postgres",
            "PGHOST": str(self.postgres.socket_dir),
            "PGPASSWORD": self.postgres.password,
            "REDIS_BROKER_ENABLED": "true",
            "REDIS_URL": self.redis.url,
            "AEGRA_CHECKPOINT_DURABILITY": "sync",
            "CRON_ENABLED": "false",
            "OTEL_TARGETS": "",
            "LANGSMITH_TRACING": "false",
            "LOG_LEVEL": "ERROR",
            "ENV_MODE": "PRODUCTION",
        }
        try:
            for url in self.urls:
                self._serve(url, env)
        except BaseException:
            print((self.folder / "log").read_text()[-3000:], file=sys.stderr)
            self.__exit__()
            raise
        return self

    def _serve(self, url, env):
        command = [VENV / "bin/aegra", "serve", "--host", "127.0.0.1", "--port", url.split(":")[2]]
        with (self.folder / "log").open("a") as log:
            server = subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.servers.append(server)

        def healthy():
            assert server.poll() is None, "Aegra exited"
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success

        wait_for(healthy, timeout=120)

    def __exit__(self, *exception):
        for server in self.servers:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
        self.redis.stop()
        self.postgres.stop(signal.SIGQUIT)

    def cpu(self):
        pids = [self.postgres.pid(), self.redis.process.pid, *(each.pid for each in self.servers)]
        return cpu_seconds(pids)

    def client(self, number=0):
        url = self.urls[number % len(self.urls)]
        return httpx.AsyncClient(base_url=url, timeout=120, trust_env=False)

    @property
    def database_url(self):
        return self.postgres.url

    async def pause(self, client):
        _, stream, _ = await pause(self, LangGraphClient(client))
        await _to_its_end(stream)

    async def approve(self, sdk, thread, stream, told):
        """When it was approved, and the stream that follows. Here that is a new run's."""
        await _to_its_end(stream)
        answer = {"resume": {"type": "approve"}}
        stream = sdk.runs.stream(thread, self.agent, command=answer, stream_mode="updates")
        return time.monotonic(), stream

    async def list_pending(self, client):
        found = await client.post("/threads/search", json={"status": "interrupted", "limit": 25})
        threads = [thread["thread_id"] for thread in found.json()]
        if all(thread.get("interrupts") for thread in found.json()):
            return [thread["interrupts"] for thread in found.json()]
        # Its list does not hold what a thread is paused on, so each state is fetched, all at once.
        states = await asyncio.gather(*(client.get(f"/threads/{id}/state") for id in threads))
        return [state.json()["interrupts"][0]["value"]["args"] for state in states]


async def _to_its_end(stream):
    async for _ in stream:
        pass
