"""Requests to a Nace Review server. Only the standard library: an agent may have no more."""

from __future__ import annotations

import http.client
import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from gate.errors import GateError
from gate.remote import connections

DEFAULT_URL = "http://127.0.0.1:8000"
ANSWER_SECONDS = 300  # a call may queue for the judge, which may then be slow


class Unreachable(GateError):
    """No answer came, or the server could not do it just now."""


class Refused(GateError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or "@" in parts.netloc:
            raise GateError("NACE_REVIEW_URL must look like https://host[:port].")
        if not (self.token.isascii() and self.token.isprintable()):
            raise GateError("NACE_REVIEW_TOKEN holds characters that no token has.")

    def ask(
        self, path: str, body: Any = None, *, retry_for: float = 0, seconds: float = ANSWER_SECONDS
    ) -> Any:
        """A POST if there is a body, else a GET. It tries again for `retry_for` seconds."""
        give_up = time.monotonic() + retry_for
        pause = 0.1
        while True:
            try:
                return self._once(path, body, seconds)
            except Unreachable:
                if time.monotonic() + pause > give_up:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 1)

    def _once(self, path: str, body: Any, seconds: float) -> Any:
        parts = urlsplit(self.url)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        target = f"{parts.path.rstrip('/')}/api/v1/{path}"
        try:
            with connections.borrowed(parts.scheme, parts.netloc, seconds) as connection:
                connection.request(method, target, content, headers)
                with connection.getresponse() as response:
                    status, content = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"{self.url} could not be reached: {error}") from None
        if status >= 500 or status == 429:
            raise Unreachable(f"{self.url} answered with HTTP {status}.")
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise Refused(status, f"{self.url} gave HTTP {status}, but not as Nace Review does.")
        if status >= 300:
            raise Refused(status, str(answer.get("detail", f"HTTP {status}")))
        return answer


def given_context() -> dict[str, Any] | None:
    """The context of this process's run, for the policy's conditions."""
    if not (text := os.environ.get("NACE_REVIEW_CONTEXT", "").strip()):
        return None
    with suppress(ValueError):
        if isinstance(context := json.loads(text), dict):
            return context
    raise GateError('NACE_REVIEW_CONTEXT must be a JSON object, such as {"tier": "gold"}.')
