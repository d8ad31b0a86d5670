"""This process as one run on the server."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from gate.errors import GateError
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.langchain.hook import cancelling, self_test
from gate.remote.ledger import RemoteLedger
from gate.remote.outputs import RecentOutputs
from gate.remote.server import Server

__all__ = ["install", "self_test"]


class ProcessRun:
    """Opened by the first call. A forked child opens one of its own."""

    def __init__(self, settings: Mapping[str, str], report_status: Callable[[str], None]) -> None:
        self._server = Server(settings["NACE_REVIEW_URL"], settings["NACE_REVIEW_TOKEN"])
        self._supervisor = int(settings["NACE_REVIEW_SUPERVISOR"])
        self._report_status = report_status
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._end)

    def _reset(self) -> None:
        self._key, self._path, self._opening = uuid.uuid4().hex, "", threading.Lock()

    def ask(self, path: str, body: Any, retry_for: float, seconds: float) -> Any:
        if not self._path:
            self._open(retry_for)
        return self._server.ask(f"{self._path}/{path}", body, retry_for=retry_for, seconds=seconds)

    def _open(self, retry_for: float) -> None:
        # Threads may race to here: the key gives them all the same run.
        program = os.path.basename(sys.argv[0]) if sys.argv else ""
        request = {"key": self._key, "program": program}
        run = self._server.ask("outside/runs", request, retry_for=retry_for, seconds=30)
        with self._opening:
            if not self._path:
                self._path = f"outside/runs/{run['id']}"
                self._report_status(f"run {run['id']}")
                pause = run["heartbeat_seconds"]
                threading.Thread(target=self._send_heartbeats, args=[pause], daemon=True).start()

    def _send_heartbeats(self, pause: float) -> None:
        while True:
            time.sleep(pause)
            with suppress(GateError):
                self._server.ask(f"{self._path}/heartbeat", {}, seconds=pause)

    def _end(self) -> None:
        # `run` ends the run of its own child, since only it learns the exit code.
        if self._path and os.getppid() != self._supervisor:
            with suppress(GateError):
                crashed = hasattr(sys, "last_value")
                self._server.ask(f"{self._path}/end", {"exit_code": int(crashed)}, seconds=2)


def install(settings: Mapping[str, str], report_status: Callable[[str], None]) -> None:
    hook.install()
    cancelling.install()
    run = ProcessRun(settings, report_status)
    gate = Gate(RemoteLedger(run.ask, float(settings["NACE_REVIEW_TIMEOUT"])))
    gate.outputs = RecentOutputs()
    hook.set_default(gate)
