"""Knows which run started which programs.

A program is tagged through its limit on file locks, which Linux keeps but no longer enforces.
Unlike a parent, a session or a variable, that survives `&`, `setsid` and `env -i`.
"""

from __future__ import annotations

import _posixsubprocess
import functools
import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from gate.errors import GateError
from gate.process import tree

owner: ContextVar[object | None] = ContextVar("owner", default=None)

RLIMIT_LOCKS = 10
SHARED = 2**32  # the tag of what belongs to no run, such as a server started on import
END_SECONDS = 2

_UNTAGGED = resource.getrlimit(RLIMIT_LOCKS) if sys.platform == "linux" else None
_CAN_TAG = _UNTAGGED is not None and _UNTAGGED[1] == resource.RLIM_INFINITY
_reaper = os.getppid()  # adopts the programs whose parents have ended
_numbers = itertools.count(SHARED + 1)
_tags: WeakKeyDictionary[object, int] = WeakKeyDictionary()
_starting = threading.RLock()  # the limit is the whole process's
_started: dict[int, int] = {}  # where there are no tags: the tag of each direct child
_any_started = False
_forked = False


@functools.cache
def install() -> None:
    fork_exec = _tagging(_posixsubprocess.fork_exec)
    for module, name, replacement in (
        (_posixsubprocess, "fork_exec", fork_exec),
        (subprocess, "_fork_exec", fork_exec),
        (os, "posix_spawn", _tagging(os.posix_spawn)),
        (os, "posix_spawnp", _tagging(os.posix_spawnp)),
        (os, "system", _system),
    ):
        setattr(module, name, replacement)
    # uvloop runs the first two when it starts a program.
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )


def running(owner: object) -> list[str]:
    """The names of the programs that this owner started and that still run."""
    if not _any_started:
        return []
    tag = _tag(owner)
    found = {pid: program for pid, program in _programs().items() if program[0] == tag}
    return [name for _, parent, name in found.values() if parent not in found]


def end(owner: object) -> bool:
    """Kills this owner's programs. False if any are left that are, or may be, its own."""
    if not _CAN_TAG:
        return not _any_started
    tag, deadline = _tag(owner), time.monotonic() + END_SECONDS
    while True:
        programs = _programs()
        own = [pid for pid, program in programs.items() if program[0] == tag]
        if not own:
            return all(program[0] for program in programs.values())
        if time.monotonic() > deadline:
            return False
        for pid in own:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)


def refuse_tools() -> None:
    """For a process of a pool, which has no way to reach the ledger."""
    try:
        from gate.langchain import hook
        from gate.langchain.gate import Gate
    except ModuleNotFoundError as error:
        if error.name != "langchain_core":
            raise
        return

    async def refuse(gate: Gate, mode: Any, place: Any, tool: Any, *rest: Any) -> Any:
        raise GateError(
            f"{tool.name} was not run: it was called in another process, such as one of a process "
            "pool, where its call can't be checked. Call it from a thread instead."
        )

    hook.install()
    hook.set_default(Gate.refusing())
    Gate.guard = refuse  # type: ignore[method-assign,assignment]  # a fork has its run's gate too


def _tag(owner: object) -> int:
    if owner is None:
        return SHARED
    try:
        return _tags.setdefault(owner, next(_numbers))
    except TypeError:  # an id, such as a string
        return 2**61 + hash(owner) % 2**61


def _tag_for(arguments: Any) -> int | None:
    """The helpers of multiprocessing serve every run, whichever one needed them first."""
    words = [word for word in arguments if isinstance(word, str)]
    if any(word.startswith("from multiprocessing.resource_tracker ") for word in words):
        return SHARED
    if any("from multiprocessing.forkserver import main" in word for word in words):
        return None  # what it forks can't be told apart
    return _tag(owner.get())


def _begin(tag: int | None) -> None:
    """Until `_finish`, this process has the tag itself, for its next child to inherit."""
    global _any_started
    _any_started = True
    _starting.acquire()
    if _CAN_TAG and tag:
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.RLIM_INFINITY))


def _finish() -> None:
    if _CAN_TAG:
        resource.setrlimit(RLIMIT_LOCKS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    _starting.release()


def _tagging(start: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(start)
    def tagged(*args: Any, **named: Any) -> int:
        if _forked:  # it passes on the tag that it has
            return start(*args, **named)
        tag = _tag_for(args[0] if args and isinstance(args[0], list | tuple) else ())
        _begin(tag)
        try:
            pid = start(*args, **named)
        finally:
            _finish()
        if tag and not _CAN_TAG:
            _started[pid] = tag
        return pid

    return tagged


def _system(command: Any) -> int:
    """`os.system`, in two steps, so that other threads can start programs while it waits."""
    sys.audit("os.system", command)
    return os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ), 0)[1]


def _before_fork() -> None:
    if not _forked:
        _begin(_tag(owner.get()))


def _after_fork_in_parent() -> None:
    if not _forked:
        _finish()


def _after_fork_in_child() -> None:
    global _forked
    _forked = True
    if "langchain_core.tools.base" in sys.modules:
        refuse_tools()


def _programs() -> dict[int, tuple[int | None, int, str]]:
    """The tag, parent and name of each live program, by process id."""
    if not _CAN_TAG:
        below = set(tree.descendants(os.getpid()))
        for pid in _started.keys() - below:
            del _started[pid]
        return {pid: (tag, 0, "a program") for pid, tag in list(_started.items())}
    found: dict[int, tuple[int | None, int, str]] = {}
    for pid in tree.descendants(_reaper if _is_kept() else os.getpid()):
        head, _, rest = tree.read(pid, "stat").rpartition(b") ")
        if pid == os.getpid() or not rest or rest[:1] in b"ZX":
            continue
        parent = int(rest.split()[1])
        try:
            limit = resource.prlimit(pid, RLIMIT_LOCKS)[0]
        except ProcessLookupError:
            continue
        except PermissionError:
            limit = 0
        tag = limit if limit >= SHARED else found[parent][0] if parent in found else None
        found[pid] = (tag, parent, os.fsdecode(head.partition(b"(")[2]))
    return found


def _is_kept() -> bool:
    """Any other parent has children that are none of our business."""
    return b"/reaper.py\0" in tree.read(_reaper, "cmdline")
