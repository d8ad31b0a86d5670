"""A run on the server, whose lease this process holds."""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gate.errors import GateError
from gate.remote.server import Server


class RemoteRun:
    """Opened by the first call, with what `about` then gives. A forked child opens its own.

    Its lease is kept while it is `needed`. After that it rests, until its next call.
    `report` hears "run ID" and "rest ID".
    """

    def __init__(
        self,
        server: Server,
        about: Callable[[], dict[str, Any]],
        report: Callable[[str], None] = lambda status: None,
        needed: Callable[[], bool] = lambda: True,
    ) -> None:
        self._server, self._about, self._report, self._needed = server, about, report, needed
        self._reset()

    def _reset(self) -> None:
        self.id, self._key, self._lock = "", uuid.uuid4().hex, threading.Lock()
        self._awake, self._pid = False, os.getpid()

    def ask(self, path: str, body: Any, retry_for: float, seconds: float) -> Any:
        if self._pid != os.getpid():
            self._reset()
        if not self._awake:
            self._wake(retry_for)
        return self._ask(path, body, retry_for=retry_for, seconds=seconds)

    def end(self, exit_code: int) -> None:
        if self._awake and self._pid == os.getpid():
            with suppress(GateError):  # then its lease lapses, to the same effect
                self._ask("end", {"exit_code": exit_code}, seconds=2)

    def _ask(self, path: str, body: Any, **limits: float) -> Any:
        return self._server.ask(f"outside/runs/{self.id}/{path}", body, **limits)

    def _wake(self, retry_for: float) -> None:
        # Threads may race to here: the key gives them all the same run.
        request = {"key": self._key, **self._about()}
        run = self._server.ask("outside/runs", request, retry_for=retry_for, seconds=30)
        with self._lock:
            if not self._awake:
                self.id, self._awake = run["id"], True
                self._report(f"run {self.id}")
                pause = run["heartbeat_seconds"]
                threading.Thread(target=self._send_heartbeats, args=[pause], daemon=True).start()

    def _send_heartbeats(self, pause: float) -> None:
        while True:
            time.sleep(pause)
            with self._lock:
                self._awake = False  # first, so that a call which starts just now wakes it
                self._awake = self._needed()
                if not self._awake:
                    return self._report(f"rest {self.id}")
            with suppress(GateError):
                self._ask("heartbeat", {}, seconds=pause)
