"""The entry of a process that runs a project's `auth` and embedding code for a web process."""

from __future__ import annotations

import asyncio
import os
import socket
import threading
from functools import cache
from typing import Any

from gate.process import children, wire
from gate.process.connection import WorkerConnection
from gate.process.requirements import unmet_requirements
from gate.process.wire import Frame


def main(web: socket.socket) -> None:
    connection, loop = WorkerConnection(web), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    if not (fault := unmet_requirements()):
        children.refuse_tools()

    async def answer(frame: Frame) -> None:
        try:
            if fault:
                raise RuntimeError(fault)
            async with asyncio.timeout(frame.value.pop("seconds")):
                value = await _JOBS[frame.name](**frame.value)
            connection.send(frame._replace(name=wire.OK, value=value))
        except BaseException as error:
            reason = f"{type(error).__name__}: {error}"
            connection.send(frame._replace(name=wire.ERROR, value=reason[:2000]))

    def take(frame: Frame) -> None:
        asyncio.run_coroutine_threadsafe(answer(frame), loop)

    connection.read(take)
    os._exit(0)


@cache
def _project(source: str) -> Any:
    from gate.process.source import ProjectSource

    return ProjectSource.model_validate_json(source)


@cache
def _auth(source: str) -> Any:
    from gate.process.loading.importing import import_target

    return import_target(_project(source)).value


async def _admit(source: str, **asked: Any) -> Any:
    from gate.process.auth import admit

    return await admit(await asyncio.to_thread(_auth, source), **asked)


async def _embed(source: str, kind: str, fields: dict[str, Any]) -> Any:
    from langgraph.store.base import PutOp, SearchOp

    from gate.core.modes import Mode
    from gate.process.embedding import index_of

    op = PutOp(**fields) if kind == "PutOp" else SearchOp(**fields)
    index = index_of(_project(source))
    return index and await index.embed(Mode.ASYNC, op)


_JOBS: dict[str, Any] = {"admit": _admit, "embed": _embed}
