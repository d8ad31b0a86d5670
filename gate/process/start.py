"""The entry of an agent's process. In an environment that `main` can't run in, it says why."""

from __future__ import annotations

import socket

from gate.process import wire
from gate.process.requirements import unmet_requirements


def main(worker: socket.socket) -> None:
    if not (fault := unmet_requirements()):
        from gate.process.main import main as serve

        return serve(worker)
    reader, failure = wire.Reader(), {"reason": fault, "traceback": ""}
    while more := worker.recv(2**18):
        for frame in reader.feed(more):
            worker.sendall(wire.encode(frame._replace(name=wire.ERROR, value=failure)))
