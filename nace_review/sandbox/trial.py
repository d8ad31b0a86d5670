"""Finds what the confinement misses on this machine, by starting a process that tries."""

import json
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from nace_review.sandbox import attempts, files, services

DOCKER_SOCKET = "/var/run/docker.sock"
SECONDS = 60


def run(folder: Path, start: Callable[[socket.socket, str], Any]) -> list[str]:
    """`start` spawns an entry module in this folder."""
    if sys.platform != "linux":
        return [
            "Agents are not confined on this system, only on Linux. An agent can read the data "
            "folder and use the database, and so decide its own calls."
        ]
    forbidden = _forbidden()
    wanted = [str(each) for each in (folder, Path.home(), "/tmp")]
    wanted = [each for each in dict.fromkeys(wanted) if attempts.works("create", each)]
    tries = [*(attempt for attempt, _ in forbidden), *(("create", each) for each in wanted)]
    ours, theirs = socket.socketpair()
    with theirs:
        child = start(theirs, attempts.__name__)
    try:
        with ours, ours.makefile("r") as stream:
            ours.settimeout(SECONDS)
            ours.sendall(json.dumps(tries).encode() + b"\n")
            answer = json.loads(stream.readline())
    except (OSError, ValueError):
        return [f"The confinement could not be tried: a process under it {child.ending()}."]
    finally:
        child.kill()
    worked = iter(answer["worked"])
    found = [sentence for _, sentence in forbidden if next(worked)]
    if answer["memory"]:
        found.append("An agent can read the memory and variables of this user's other processes.")
    if found:
        found.append("Linux 6.12 or later, with Landlock on, and passwords for services, fix this.")
    if open_folders := [each for each in answer["imports"] if Path(each).is_relative_to(folder)]:
        found.append(
            f"The server imports from {', '.join(open_folders)}, where an agent can write. Give "
            "the project its own virtual environment, rather than install it in the server's."
        )
    if os.access(DOCKER_SOCKET, os.W_OK):
        found.append("An agent can use Docker, and through it reach everything on this machine.")
    shut = [each for each in wanted if not next(worked)]
    if shut := [each for each in shut if not files.is_ours(Path(each))]:
        found.append(
            f"An agent can't add files directly in {' or '.join(shut)}. Without user namespaces, "
            "that is the price of protecting the server's files inside. Move those elsewhere."
        )
    return list(dict.fromkeys(found))


def _forbidden() -> list[tuple[tuple[str, Any], str]]:
    """Each attempt, with what it means if it works."""
    sample = settings.DATA_DIR / "confinement-sample"
    with suppress(OSError):
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        sample.touch(0o600)
    return [
        (("read", str(sample)), "An agent can read the data folder, and so decide its own calls."),
        (("write", __file__), "An agent can change Nace Review's own code."),
        (("signal", os.getpid()), "An agent can stop the server with a signal."),
        *(
            (("connect", address), f"An agent can use {name}, which asks for no password.")
            for name, address in services.without_password()
        ),
    ]
