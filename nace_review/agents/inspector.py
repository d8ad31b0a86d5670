"""Loads agents in confined processes, which may hang or die, and always read fresh code."""

from __future__ import annotations

import json
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Any

from gate.drex.pool import wait_for
from gate.errors import LoadError
from gate.process.report import Report
from nace_review.agents.drex_relay import relay_to_drex
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.reports import read_report
from nace_review.sandbox.process import Launch, spawn

LOAD_SECONDS = 45
HEAD_START = 8  # seconds, after which a slow agent no longer holds up the next
MAX_PROCESSES = 4
MAX_BYTES = 32 * 2**20

_Job = tuple[Agent, dict[str, Any]]


def reports_on(agents: Sequence[Agent], connect: bool = False) -> Iterator[tuple[Agent, Report]]:
    """A report for each agent, as it comes. With `connect`, models and servers are tried too."""
    projects: dict[Any, tuple[Launch, deque[_Job]]] = {}
    for agent in agents:
        try:
            launch, source = launch_of(agent)
        except LoadError as error:
            yield agent, Report(str(error))
            continue
        # A project's agents share a process, since most of the time goes to its libraries.
        key = agent.slug if agent.kind == AgentKind.MADE else launch.folder
        projects.setdefault(key, (launch, deque()))[1].append((agent, source))
    for launch, jobs in projects.values():
        yield from _inspect_project(launch, jobs, connect)


def _inspect_project(
    launch: Launch, jobs: deque[_Job], connect: bool
) -> Iterator[tuple[Agent, Report]]:
    done: SimpleQueue[tuple[Agent, Report]] = SimpleQueue()
    inspectors: list[_Inspector] = []
    with ExitStack() as stack:
        for _ in range(len(jobs)):
            while True:
                all_slow = all(each.is_slow() for each in inspectors)
                if jobs and all_slow and len(inspectors) < MAX_PROCESSES:
                    inspectors.append(_Inspector(launch, jobs, connect, done))
                    stack.callback(inspectors[-1].close)
                with suppress(Empty):
                    result = done.get(timeout=1)
                    break
            yield result


class _Inspector:
    """Takes jobs one after another, and replaces its process when that fails."""

    def __init__(
        self, launch: Launch, jobs: deque[_Job], connect: bool, done: SimpleQueue[Any]
    ) -> None:
        self.launch, self.connect = launch, connect
        self.process: _Process | None = None
        self.since = time.monotonic()
        self.jobs = jobs
        threading.Thread(target=self._work, args=[done], name="inspector", daemon=True).start()

    def is_slow(self) -> bool:
        return time.monotonic() - self.since > HEAD_START

    def close(self) -> None:
        self.jobs.clear()
        self._end_process()

    def _end_process(self) -> None:
        process, self.process = self.process, None
        if process:
            process.close()

    def _work(self, done: SimpleQueue[Any]) -> None:
        while True:
            try:
                agent, source = self.jobs.popleft()
            except IndexError:
                return
            self.since = time.monotonic()
            done.put((agent, self._report(source)))

    def _report(self, source: dict[str, Any]) -> Report:
        is_fresh = self.process is None
        try:
            process = self.process = self.process or _Process(self.launch)
            return process.report(source, self.connect)
        except Exception as error:
            self._end_process()
            if isinstance(error, _Ended) and not is_fresh:  # maybe by an earlier agent's doing
                return self._report(source)
            known = isinstance(error, LoadError)
            return Report(str(error) if known else f"It could not be inspected. {error}")


class _Ended(LoadError):
    pass


class _Process:
    """The other end is `gate.process.inspection`."""

    def __init__(self, launch: Launch) -> None:
        self.python, self.is_ready = launch.python, False
        self.socket, theirs = socket.socketpair()
        with theirs:
            try:
                self.child = spawn(launch, theirs, entry="gate.process.inspection")
            except BaseException:
                self.socket.close()
                raise

    def close(self) -> None:
        self.child.kill()
        self.socket.close()

    def report(self, source: dict[str, Any], connect: bool) -> Report:
        seconds = LOAD_SECONDS * (2 if connect else 1)
        deadline = time.monotonic() + seconds
        try:
            if not self.is_ready:
                self._receive(deadline)
                self.is_ready = True
            self._send({"source": source, "connect": connect})
            while "drex" in (message := self._receive(deadline)):
                self._send(wait_for(relay_to_drex(message["drex"], deadline - time.monotonic())))
        except TimeoutError:
            raise LoadError(f"It was still loading after {seconds} seconds.") from None
        except (EOFError, OSError):
            who = "Its process" if self.is_ready else f"Before it could load, {self.python}"
            raise _Ended(f"{who} {self.child.ending()}.") from None
        return read_report(message.get("report"))

    def _send(self, message: dict[str, Any]) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self, deadline: float) -> dict[str, Any]:
        line = bytearray()
        while not line.endswith(b"\n"):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self.socket.settimeout(left)
            if not (more := self.socket.recv(2**20)):
                raise EOFError
            line += more
            if len(line) > MAX_BYTES:
                raise LoadError("Its tools and schemas take more than 32 MB.")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line, parse_constant=str), dict):
                return message
        raise LoadError("Its process sent something other than a report.")
