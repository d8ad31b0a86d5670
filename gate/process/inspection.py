"""The entry of a process that inspects agents: for each source that it is sent, it sends a report.

Both are lines of JSON. It imports little at first, since the environment may lack LangGraph.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
import threading
from dataclasses import asdict
from typing import Any

from gate.drex import relay
from gate.errors import HookError
from gate.process.report import Report
from gate.process.requirements import unmet_requirements


def main(connection: socket.socket) -> None:
    lines, turn = connection.makefile("rb"), threading.Lock()

    def send(message: dict[str, Any]) -> Any:
        """The server answers each message before it reads the next."""
        with turn:
            connection.sendall(json.dumps(message).encode() + b"\n")
            return json.loads(lines.readline() or "null")

    relay.use(lambda request: asyncio.to_thread(send, {"drex": request}))
    fault, path = unmet_requirements() or _refuse_tools(), [*sys.path]
    with open(os.devnull, "wb") as nowhere:  # what agents print is not a command's own output
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    asked = send({"ready": True})
    while asked:
        sys.path[:] = path
        asked = send({"report": asdict(Report(fault) if fault else _describe(**asked))})


def _refuse_tools() -> str:
    """Gives the reason if that can't be done."""
    try:
        from gate.langchain import hook
        from gate.langchain.gate import Gate
        from gate.process.loading import describing  # noqa: F401 - to fail here, if at all

        hook.install()
        hook.set_default(Gate.refusing())
    except (ImportError, AttributeError, HookError) as error:
        return f"The gate can't patch the LangGraph in {sys.prefix}. {error}"
    return ""


def _describe(source: dict[str, Any], connect: bool) -> Report:
    from gate.process.loading.describing import describe

    return asyncio.run(describe(source, connect))
