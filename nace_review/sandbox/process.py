"""Starts an agent process, confined, under a reaper that ends it and all that it started."""

from __future__ import annotations

import compileall
import functools
import logging
import marshal
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.conf import settings

from gate.process import tree
from nace_review.sandbox import files, kernel, landlock, secrets, services, trial
from nace_review.sandbox.mounts import HIDDEN, WRITE

BOOT = Path(tree.__file__).resolve().with_name("boot.py")
REAPER = Path(__file__).resolve().with_name("reaper.py")
WAIT_SECONDS = 1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    folder: Path | None  # where it works; None for a private folder that lasts
    name: str
    python: str = sys.executable
    env: Mapping[str, str] = field(default_factory=dict)  # the project's own variables
    roots: tuple[Path, ...] = ()  # the project's import roots
    others: tuple[Path, ...] = ()  # the folders of other projects, which it does not see


class ConfinedProcess:
    def __init__(self, name: str, plan: dict[str, Any]) -> None:
        self._line, theirs = socket.socketpair()
        ports = plan["confinement"]["ports"]
        with theirs:
            self._reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", REAPER, name, str(theirs.fileno())],
                pass_fds=[theirs.fileno(), plan["connection"], *([ports] if ports else [])],
                stdin=subprocess.DEVNULL,
                cwd="/",
                # The project's variables, such as LD_PRELOAD, must wait until it is confined.
                env={key: os.environ[key] for key in ["LD_LIBRARY_PATH"] if key in os.environ},
                start_new_session=True,  # Ctrl-C is for the worker
            )
        self._reports: dict[str, str] = {}
        self._started, self._ended = threading.Event(), threading.Event()
        message = marshal.dumps(plan)
        with suppress(OSError):  # the reaper died, which `ending` will say
            self._line.sendall(b"%d\n%b" % (len(message), message))
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def pid(self) -> int:
        """The agent process's. Just after `spawn`, this waits the moment that it takes to exist."""
        self._started.wait()
        return int(self._reports.get("pid", self._reaper.pid))

    def kill(self) -> None:
        """Ends it and every descendant."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        self._ended.wait(WAIT_SECONDS)

    def ending(self) -> str:
        if not self._ended.wait(WAIT_SECONDS):
            return "stopped answering"
        if "error" in self._reports:
            return f"could not start ({self._reports['error']})"
        status = int(self._reports.get("status", self._reaper.returncode))
        if status >= 0:
            return f"exited with status {status}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"

    def memory(self) -> int:
        """In bytes, with its descendants. Files that processes map, and so share, don't count."""
        pids = [] if self._ended.is_set() else tree.descendants(self._reaper.pid)
        if pids and sys.platform != "linux":
            command = ["/bin/ps", "-o", "rss=", "-p", ",".join(map(str, pids))]
            return 1024 * sum(map(int, subprocess.run(command, capture_output=True).stdout.split()))
        sizes = filter(None, (tree.read(pid, "statm").split() for pid in pids))
        return sum(int(size[1]) - int(size[2]) for size in sizes) * os.sysconf("SC_PAGE_SIZE")

    def _follow(self) -> None:
        with suppress(OSError), self._line, self._line.makefile("rb") as lines:
            for line in lines:
                name, _, value = line.decode(errors="replace").strip().partition(" ")
                self._reports[name] = value
                if name == "pid":
                    self._started.set()
        self._reaper.wait()
        self._started.set()
        self._ended.set()


def spawn(
    launch: Launch, connection: socket.socket, entry: str = "gate.process.main"
) -> ConfinedProcess:
    """The child calls `entry`.main with its copy of the connection. Close yours afterwards."""
    _prepare()
    folder = (launch.folder or files.private_folder(launch.name)).absolute()
    arguments = [BOOT, launch.name, connection.fileno(), entry, *launch.roots]
    ports = services.closed_ports() if landlock.version() >= landlock.SINCE_PORTS else None
    paths = files.rules(folder, launch.others)
    environment = secrets.environment(launch.name, launch.env) | {"PWD": str(folder)}
    closed = [path for path, access in paths.items() if access != WRITE]
    if not has_namespaces() and any(path.startswith("/tmp/") for path in closed):
        environment.setdefault("TMPDIR", "/var/tmp")  # Landlock alone shuts the top of /tmp
    plan = {
        "command": [str(word) for word in (launch.python, *arguments)],
        "folder": str(folder),
        "environment": environment,
        "connection": connection.fileno(),
        "confinement": {
            "paths": paths,
            "sockets": services.sockets(),
            "namespaces": has_namespaces(),
            "abi": landlock.version(),
            "ports": _port_rules(ports) if ports else None,
        },
    }
    return ConfinedProcess(launch.name, plan)


@functools.cache
def weaknesses() -> list[str]:
    """What this machine can't keep from an agent, in plain sentences."""
    with tempfile.TemporaryDirectory() as empty:
        folder = Path(settings.AGENTS_DIR or empty)
        return trial.run(folder, functools.partial(spawn, Launch(folder, "trial")))


def announce_weaknesses() -> None:
    """For the start of a server or worker. It also does the slow part of the first `spawn`."""
    for sentence in weaknesses():
        logger.warning("%s", sentence)


@functools.cache
def _prepare() -> None:
    if sys.platform == "linux":  # closes our memory and environment to this user's other processes
        kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    if os.access(BOOT.parent, os.W_OK) and not sys.dont_write_bytecode:
        compileall.compile_dir(BOOT.parents[1], quiet=2)  # an agent can't save what it compiles


@functools.cache
def has_namespaces() -> bool:
    """Tried once, so that a later failure stops an agent rather than confines it less."""
    if sys.platform != "linux":
        return False
    code = (
        "import sys; sys.path.append(sys.argv[1]); from nace_review.sandbox import mounts; "
        f"mounts.apply({{sys.argv[2]: {HIDDEN!r}}})"
    )
    command = [sys.executable, "-I", "-S", "-c", code, str(REAPER.parents[2]), str(REAPER.parent)]
    return subprocess.run(command, capture_output=True).returncode == 0


_port_rules = functools.cache(landlock.for_ports)  # one rule for each port takes a while
