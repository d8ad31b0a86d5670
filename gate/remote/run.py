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
from gate.remote.server import Server, given_context


class RemoteRun:
    """Opened by the first call, with what `about` then gives. A forked child opens its own."""

    def __init__(
        self,
        server: Server,
        about: Callable[[], dict[str, Any]],
        opened: Callable[[str], None] = lambda run_id: None,
    ) -> None:
        self._server, self._about, self._opened = server, about, opened
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._key, self._path, self._opening = uuid.uuid4().hex, "", threading.Lock()

    def ask(self, path: str, body: Any, retry_for: float, seconds: float) -> Any:
        if not self._path:
            self._open(retry_for)
        return self._server.ask(f"{self._path}/{path}", body, retry_for=retry_for, seconds=seconds)

    def end(self, exit_code: int) -> None:
        if self._path:
            with suppress(GateError):  # then its lease lapses, to the same effect
                self._server.ask(f"{self._path}/end", {"exit_code": exit_code}, seconds=2)

    def _open(self, retry_for: float) -> None:
        # Threads may race to here: the key gives them all the same run.
        request = {"key": self._key, "context": given_context(), **self._about()}
        run = self._server.ask("outside/runs", request, retry_for=retry_for, seconds=30)
        with self._opening:
            if not self._path:
                self._path = f"outside/runs/{run['id']}"
                self._opened(run["id"])
                pause = run["heartbeat_seconds"]
                threading.Thread(target=self._send_heartbeats, args=[pause], daemon=True).start()

    def _send_heartbeats(self, pause: float) -> None:
        while True:
            time.sleep(pause)
            with suppress(GateError):
                self._server.ask(f"{self._path}/heartbeat", {}, seconds=pause)
