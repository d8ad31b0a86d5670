"""Outside programs that tests need, and waiting for them."""

import os
import shutil
import socket
import subprocess
import time

import pytest


def need(*names):
    """The path of the first program found. Without one the test skips, or fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"{names[0]} is not on PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, *, timeout=60, what=None):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


class Redis:
    """A Redis that keeps nothing, so a restart empties it."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.process = None

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([need("redis-server"), *options], stdout=subprocess.DEVNULL)
        wait_for(lambda: listening(self.port), what="Redis")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
