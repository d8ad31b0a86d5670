"""A System One server on loopback, whose answers a test scripts. It is not a model."""

from __future__ import annotations

import json
import selectors
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from gate.testing import limits
from gate.testing.answers import full_answer, gate_answers

MODEL = "stand-in"
_ERROR_TYPES = {
    401: "authentication_error",
    402: "insufficient_credit",
    422: "invalid_request_error",
    429: "rate_limit_error",
    529: "overloaded",
}


@dataclass(frozen=True)
class Reply:
    """A response sent as it is. Status 0 drops the connection instead."""

    status: int = 200
    body: Any = b""  # bytes, text, or JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    drip: float = 0.0  # seconds between the body's bytes

    @classmethod
    def error(
        cls, status: int, message: str = "Scripted error.", headers: Any = None, **more: Any
    ) -> Reply:
        error = {"type": _ERROR_TYPES.get(status, "internal_error"), "message": message, **more}
        return cls(status, {"error": error}, headers or {})


class Received(dict[str, Any]):
    """A request's JSON body, with its path, its headers (in lower case) and its client's port."""

    path: str
    headers: dict[str, str]
    port: int


class StandInDrex:
    """`with StandInDrex() as drex:` serves at `drex.url`. Change its attributes at any time.

    `answers` maps question ids to short values (see `full_answer`), or is a Reply, or is a
    function from the request to either. `delay` is seconds, or a function that gives them.
    With no script it finds every tool call harmless and asked for.
    """

    def __init__(
        self,
        answers: Any = None,
        *,
        delay: Any = 0.0,
        api_key: str | None = None,
        max_in_flight: int | None = None,
        openrouter: bool = False,
        port: int = 0,
        record: bool = True,
    ) -> None:
        self.api_key, self.max_in_flight, self.openrouter = api_key, max_in_flight, openrouter
        self.model = MODEL
        self.in_flight = 0
        self._port, self._record = port, record
        self._lock = threading.Lock()
        self.reset(answers, delay)

    def reset(self, answers: Any = None, delay: Any = 0.0) -> None:
        """Forget the script and the record, so that tests can share one server."""
        self.answers, self.delay = answers or {}, delay
        self.reads_images = True  # else it takes them and ignores them, as drex-dlm does
        self.requests: list[Received] = []
        self.peak_in_flight = 0
        self.abandoned = 0  # requests whose client hung up during the delay
        self._queued: deque[Reply] = deque()

    def judge(
        self, risk: float = 0.0, destructive: float = 0.0, matches_request: float = 1.0
    ) -> None:
        """Give every tool call this verdict from now on."""
        self.answers = gate_answers(risk, destructive, matches_request)

    def queue(self, *replies: Reply) -> None:
        """Send these to the next requests, then go back to `answers`."""
        self._queued.extend(replies)

    def fail(self, status: int, times: int = 1) -> None:
        """Fail the next requests, asking for no wait before a retry."""
        self.queue(*[Reply.error(status, headers={"retry-after-ms": "0"})] * times)

    def start(self) -> StandInDrex:
        self._server = _Server(self, self._port)
        self._port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    __enter__ = start
    __exit__ = stop

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    def _serve(self, request: Received, size: int, connection: socket.socket) -> Reply:
        with self._lock:
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
            crowded = self.max_in_flight is not None and self.in_flight > self.max_in_flight
            queued = self._queued.popleft() if self._queued else None
            if self._record:
                self.requests.append(request)
        try:
            if crowded and not queued:
                return Reply.error(429, "Too many requests in flight.")
            delay = self.delay(request) if callable(self.delay) else self.delay
            if delay and _hangs_up(connection, within=delay):
                self.abandoned += 1
                return Reply(0)
            return queued or self._refusal(request, size) or self._answer(request)
        finally:
            with self._lock:
                self.in_flight -= 1

    def _refusal(self, request: Received, size: int) -> Reply | None:
        if not request.path.endswith("/v1/systemone"):
            return Reply.error(404, "No such path.")
        if self.api_key and request.headers.get("authorization") != f"Bearer {self.api_key}":
            return Reply.error(401, "Invalid API key.")
        if size > 4_500_000:
            return Reply(413, "Request Entity Too Large")
        found = limits.faults(request, size, self.openrouter)
        if issues := [{"path": path, "message": message} for path, message in found]:
            return Reply.error(400 if self.openrouter else 422, "Invalid request.", issues=issues)
        return None

    def _answer(self, request: Received) -> Reply:
        script = self.answers(request) if callable(self.answers) else self.answers
        if isinstance(script, Reply):
            return script
        script = {"matches_request": 1.0, **(script or {})}
        answers = {n: full_answer(q, script.get(n)) for n, q in request["questions"].items()}
        usage = {"input_tokens": limits.tokens(request), "output_tokens": len(answers)}
        if self.reads_images and (images := _images_in(request)):
            usage["image_tokens"] = 64 * images
        body: dict[str, Any] = {"model": self.model, "answers": answers, "usage": usage}
        if self.openrouter:
            for answer in answers.values():
                if "legend" in answer:
                    answer["legend"] = dict(enumerate(answer["legend"]))
            return Reply(200, {**body, "id": f"gen-{uuid.uuid4().hex}"})
        request_id = f"req_{uuid.uuid4().hex}"
        body |= {"evaluation_time_ms": 1.0, "request_id": request_id}
        return Reply(200, body, {"x-request-id": request_id})


def _hangs_up(connection: socket.socket, within: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(within))


def _images_in(request: Received) -> int:
    state = request["state"]
    parts = [part for part in state if isinstance(part, dict)] if isinstance(state, list) else []
    return len(request.get("images") or [part for part in parts if "image_url" in part])


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, drex: StandInDrex, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.drex = drex
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        model = {"name": MODEL, "description": "Scripted.", "release_date": "2026-01-01"}
        listed = Reply(200, {"models": [{**model, "alias_for": None}]})
        self._send(listed if self.path.endswith("/v1/models") else Reply.error(404))

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received()
        with suppress(ValueError, TypeError):
            request.update(json.loads(content))
        request.path, request.port = self.path, self.client_address[1]
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.drex._serve(request, len(content), self.connection))

    def _send(self, reply: Reply) -> None:
        if not reply.status:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes | str) else json.dumps(reply.body)
        content = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        for name, value in {"content-type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if not reply.drip:
            self.wfile.write(content)
            return
        for byte in content:
            self.wfile.write(bytes([byte]))
            time.sleep(reply.drip)
