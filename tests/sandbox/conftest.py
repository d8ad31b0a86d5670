import json
import socket
import textwrap

import pytest

from nace_review.sandbox import process
from nace_review.sandbox.process import Launch, spawn
from tests.sandbox.agents import ENTRY


class Agent:
    """An agent process that runs the Python it is sent, and answers with its `result`."""

    def __init__(self, launch):
        self.connection, theirs = socket.socketpair()
        with theirs:
            self.child = spawn(launch, theirs, "obedient")
        self.answers = self.connection.makefile("r")

    def send(self, code):
        self.connection.sendall(json.dumps(textwrap.dedent(code)).encode() + b"\n")

    def run(self, code):
        self.send(code)
        answer = json.loads(self.answers.readline())
        assert "error" not in answer, answer["error"]
        return answer["result"]

    def value(self, expression):
        return self.run(f"result = {expression}")

    def can(self, command):
        return self.value(f"shell({command!r}).returncode") == 0

    def close(self):
        self.child.kill()
        self.answers.close()
        self.connection.close()


@pytest.fixture
def project(tmp_path, settings):
    """With the data folder inside it, which is the hard case."""
    folder = tmp_path / "project"
    settings.DATA_DIR = folder / "state" / "data"
    settings.DATA_DIR.mkdir(parents=True)
    (settings.DATA_DIR / "secret-key").write_text("the key")
    (folder / "obedient.py").write_text(ENTRY)
    return folder


@pytest.fixture
def start(project):
    agents = []

    def start(**options):
        defaults = {"folder": project, "name": "tester", "roots": (project,)}
        agents.append(Agent(Launch(**defaults | options)))
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()


@pytest.fixture(params=["both", "landlock", "namespaces"])
def layers(request, monkeypatch):
    """Each layer alone too: a container has no namespaces, and an old kernel no Landlock."""
    if request.param == "landlock":
        monkeypatch.setattr(process, "has_namespaces", lambda: False)
    elif not process.has_namespaces():
        pytest.skip("needs user namespaces")
    if request.param == "namespaces":
        monkeypatch.setattr(process.landlock, "version", lambda: 0)
    elif process.landlock.version() < process.landlock.SINCE_SOCKETS:
        pytest.skip("needs a recent Landlock")
    return request.param
