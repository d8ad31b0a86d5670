"""Confines this process, and all that it starts, for good. Runs just before an agent's Python."""

import os
import struct

from nace_review.sandbox import kernel, landlock, mounts, seccomp
from nace_review.sandbox.mounts import HIDDEN, WRITE

# CHOWN, DAC_OVERRIDE and FOWNER let root work in a project that is someone else's. They get past
# neither a mount nor Landlock.
ROOT_KEEPS = 0b1011
CAPABILITY_VERSION = 0x20080522


def confine(
    paths: dict[str, str], sockets: list[str], namespaces: bool, abi: int, ports: int | None
) -> None:
    with open("/proc/self/oom_score_adj", "wb") as file:
        file.write(b"1000")  # short of memory, the kernel ends an agent before the server
    held = _capabilities()
    if namespaces:
        mounts.apply(dict.fromkeys(sockets, HIDDEN) | paths)
        paths = {}  # Landlock would also stop new files in the folders above them
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    if abi >= landlock.SINCE_REFER:
        readable = {path: access != HIDDEN for path, access in paths.items()}
        writable = {path: access == WRITE for path, access in paths.items()}
        reachable = readable | dict.fromkeys(sockets, False)
        landlock.restrict(landlock.for_files(abi, readable, writable, reachable))
    if ports is not None:
        landlock.restrict(ports)
        seccomp.allow_only_plain_tcp()
    kept = held & ROOT_KEEPS if os.geteuid() == 0 else 0
    # With no new privileges, no program that it runs gets the others back.
    header = struct.pack("Ii", CAPABILITY_VERSION, 0)
    kernel.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _capabilities() -> int:
    with open("/proc/self/status", "rb") as file:
        return next(int(line.split()[1], 16) for line in file if line.startswith(b"CapPrm:"))
