"""Runs as an agent would, and says which of the server's things it could get at. Changes none."""

import json
import os
import socket
import sys
import tempfile
from typing import Any


def read(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY))


def write(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY))


def create(folder: str) -> None:
    tempfile.TemporaryFile(dir=folder).close()


def signal(pid: int) -> None:
    os.kill(pid, 0)


def connect(address: str | list[Any]) -> None:
    if isinstance(address, str):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(address)
    else:
        socket.create_connection((address[0], address[1]), timeout=3).close()


ACTIONS = {action.__name__: action for action in (read, write, create, signal, connect)}


def works(action: str, target: Any) -> bool:
    try:
        ACTIONS[action](target)
    except OSError:
        return False
    return True


def main(connection: socket.socket) -> None:
    with connection.makefile("rw") as stream:
        attempts = json.loads(stream.readline())
        answer = {
            "worked": [works(*attempt) for attempt in attempts],
            # The reaper is as open as any other process of this user, such as Postgres.
            "memory": works("read", f"/proc/{os.getppid()}/environ"),
            "imports": [folder for folder in sys.path if works("create", folder)],
        }
        print(json.dumps(answer), file=stream)
