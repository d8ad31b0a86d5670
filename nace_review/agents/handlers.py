"""Runs a project's `auth` handlers and embedding function, in a confined process that stays up.

The other end is `gate.process.handlers`.
"""

from __future__ import annotations

import asyncio
import socket
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from gate.errors import LoadError
from gate.process import wire
from gate.process.source import ProjectSource
from nace_review.agents.project import Project
from nace_review.sandbox.process import Launch, spawn

LOAD_SECONDS, ANSWER_SECONDS = 60, 20
GRACE = 5  # seconds more, after which a process that has not even said so counts as stuck
MAX_BYTES = 64 * 2**20


class _HandlerProcess:
    def __init__(self, project: Project, deployment: int) -> None:
        self.version = (project, deployment)
        self.source = ProjectSource(
            folder=project.folder, roots=project.roots, target=project.auth, store=project.store
        ).model_dump_json()
        self.ended = False
        self._loaded: set[str] = set()  # the jobs that it has done before
        self._awaited: dict[int, Future[Any]] = {}
        self._numbers = count(1)
        self._socket, theirs = socket.socketpair()
        self._sender = ThreadPoolExecutor(1, "handlers")
        threading.Thread(target=self._read, args=[project, theirs], daemon=True).start()

    async def ask(self, job: str, args: dict[str, Any]) -> Any:
        seconds = ANSWER_SECONDS if job in self._loaded else LOAD_SECONDS
        number = next(self._numbers)
        frame = wire.Frame(0, number, job, args | {"source": self.source, "seconds": seconds})
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()
        self._awaited[number] = reply
        try:
            if self.ended:
                raise LoadError("Its process has ended.")
            self._sender.submit(self._socket.sendall, wire.encode(frame))
            answer = await asyncio.wait_for(asyncio.wrap_future(reply), seconds + GRACE)
        except TimeoutError:
            self.end()
            raise LoadError(f"It gave no answer in {seconds} seconds.") from None
        finally:
            self._awaited.pop(number, None)
        self._loaded.add(job)
        return answer

    def end(self) -> None:
        self.ended = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _read(self, project: Project, theirs: socket.socket) -> None:
        child, reader, reason = None, wire.Reader(MAX_BYTES), "Its process has ended."
        try:
            with theirs:
                python = str(project.python() or sys.executable)
                launch = Launch(
                    project.folder, "handlers", python, project.variables(), project.roots
                )
                child = spawn(launch, theirs, entry="gate.process.handlers")
            while more := self._socket.recv(2**18):
                for frame in reader.feed(more):
                    self._settle(frame.number, frame.value, failed=frame.name != wire.OK)
        except Exception as error:
            reason = f"Its process failed: {error}"
        self.end()
        for number in list(self._awaited):
            self._settle(number, reason, failed=True)
        if child:
            child.kill()
        self._socket.close()

    def _settle(self, number: int, value: Any, failed: bool) -> None:
        if reply := self._awaited.pop(number, None):
            if failed:
                reply.set_exception(LoadError(str(value)))
            else:
                reply.set_result(value)


_processes: dict[Any, _HandlerProcess] = {}
_replacing = threading.Lock()  # crons ask from a thread and a loop of their own


async def ask(project: Project, deployment: int, job: str, /, **args: Any) -> Any:
    """Raises LoadError if the code fails, hangs or dies. A new `deployment` reads it afresh."""
    with _replacing:
        process = _processes.get(project.folder)
        if process is None or process.ended or process.version != (project, deployment):
            if process:
                last_answers = threading.Timer(ANSWER_SECONDS, process.end)
                last_answers.daemon = True
                last_answers.start()
            process = _processes[project.folder] = _HandlerProcess(project, deployment)
    return await process.ask(job, args)
