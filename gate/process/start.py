"""The entry of an agent's process. In an environment that `main` can't run in, it says why."""

from __future__ import annotations

import gc
import socket

from gate.process import wire
from gate.process.requirements import unmet_requirements


def main(worker: socket.socket) -> None:
    if not (fault := unmet_requirements()):
        gc.disable()  # the libraries are no garbage, so no collection need walk them, now or later
        from gate.process.main import main as serve

        gc.freeze()
        gc.enable()
        return serve(worker)
    reader, failure = wire.Reader(), {"reason": fault, "traceback": ""}
    while more := worker.recv(2**18):
        for frame in reader.feed(more):
            worker.sendall(wire.encode(frame._replace(name=wire.ERROR, value=failure)))
