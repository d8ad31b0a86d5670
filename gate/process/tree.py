"""The processes below a process. The reaper loads this too, so it imports next to nothing."""

import os

HAS_PROC = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def descendants(pid: int) -> list[int]:
    """Parents come before their children. Some may have ended, and wait to be collected."""
    table = None if HAS_PROC else _table()
    found = [pid]
    for each in found:
        found += _children(each) if table is None else table.pop(each, [])
    return found[1:]


def read(pid: int, name: str) -> bytes:
    """One of a process's files in /proc; empty once the process is gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for each in threads for child in read(pid, f"task/{each}/children").split()]


def _table() -> dict[int, list[int]]:
    table: dict[int, list[int]] = {}
    if os.path.exists("/proc/self/stat"):
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            if fields := read(pid, "stat").rpartition(b")")[2].split():
                table.setdefault(int(fields[1]), []).append(pid)
        return table
    import subprocess

    with subprocess.Popen(["/bin/ps", "-Ao", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
        for line in ps.communicate()[0].splitlines():
            pid, parent = map(int, line.split())
            if pid != ps.pid:
                table.setdefault(parent, []).append(pid)
    return table
