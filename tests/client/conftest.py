import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gate.testing import StandInDrex, gate_answers
from tests.support.programs import need, wait_for
from tests.support.stack import COMMAND, Stack

PROGRAMS = Path(__file__).parent / "programs"
LEASE_SECONDS = 4
RISKS = {"allowed": 0, "blocked": 1}  # by payee; any other call is held


@pytest.fixture(scope="package")
def drex():
    def answers(request):
        return gate_answers(RISKS.get(request["state"]["tool_call"]["args"].get("to"), 0.5))

    with StandInDrex(answers) as server:
        yield server


@pytest.fixture(scope="package")
def stack(tmp_path_factory, drex):
    settings = {"NACE_BASE_URL": drex.url, "NACE_REVIEW_LEASE_SECONDS": LEASE_SECONDS}
    settings["NACE_REVIEW_LOG_LEVEL"] = "debug"
    with Stack(tmp_path_factory.mktemp("outside"), env=settings) as running:
        yield running


@pytest.fixture(scope="package")
def token(stack):
    return stack.agent_token("payer")


@pytest.fixture(scope="package")
def rita(stack):
    """A reviewer's API client."""
    client = stack.client("rita", "reviewer", "operator")
    client.base_url = client.base_url.join("/api/v1/")
    client.token = client.headers["authorization"].split()[1]
    client.held = lambda count=1: wait_for(
        lambda: len(calls := client.get("calls?status=pending").json()["items"]) >= count and calls
    )
    return client


def node_path():
    if not (PROGRAMS / "node_modules").is_dir():
        reason = "Run `npm install --no-package-lock --prefix tests/client/programs`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return need("node")


@pytest.fixture(scope="session")
def node():
    return node_path()


@pytest.fixture
def start(stack, token, rita, tmp_path):
    """Starts a program with the server's address and the agent's token in its environment."""
    started = []

    def launch(*command, **env):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": token, **env}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        words = list(map(str, command))
        process = subprocess.Popen(
            words, env=env, cwd=tmp_path, text=True, start_new_session=True, **pipes
        )
        started.append(process)

        def result():
            output = process.communicate(timeout=120)
            return subprocess.CompletedProcess(words, process.returncode, *output)

        process.result = result
        return process

    yield launch
    for process in started:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
    for call in rita.get("calls?status=pending").json()["items"]:
        rita.post(f"runs/{call['run']}/cancel")


@pytest.fixture
def run(start):
    def gated(*command, timeout=100, agent="payer", **env):
        return start(*COMMAND, "run", "--agent", agent, "--timeout", timeout, "--", *command, **env)

    return gated
