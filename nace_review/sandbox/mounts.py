"""Gives this process its own view of the files, in which some are hidden and some read-only."""

import os
import struct

from nace_review.sandbox.kernel import call

HIDDEN, READ, WRITE = "hidden", "read", "write"

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
SCRATCH = "/dev/shm"  # borrowed for mounts that must exist but not be seen


def apply(paths: dict[str, str]) -> None:
    """Each path is HIDDEN, READ or WRITE, and the longest one that matches a file counts."""
    _unshare()
    call("mount", None, "/", None, MS_REC | MS_SLAVE, None)
    originals = {path: _handle(path) for path in sorted(paths) if os.path.exists(path)}
    scratch = _handle(SCRATCH)
    call("mount", "tmpfs", SCRATCH, "tmpfs", 0, None)
    os.close(os.open(f"{SCRATCH}/empty", os.O_CREAT, 0o444))
    empty = _handle(f"{SCRATCH}/empty")
    _pin([path for path in originals if paths[path] != WRITE], scratch)
    call("mount", scratch, SCRATCH, None, MS_BIND, None)
    for path, original in originals.items():
        if paths[path] != HIDDEN:
            call("mount", original, path, None, MS_BIND | MS_REC, None)
        elif os.path.isdir(original):
            call("mount", "tmpfs", path, "tmpfs", 0, "mode=0111")
            for inner in originals:
                if inner.startswith(path + "/") and os.path.isdir(originals[inner]):
                    os.makedirs(inner, exist_ok=True)
        else:
            call("mount", empty, path, None, MS_BIND, None)
        if paths[path] != WRITE:
            attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
            call("syscall", MOUNT_SETATTR, AT_FDCWD, path, AT_RECURSIVE, attributes, 32)


def _unshare() -> None:
    """Root needs no user namespace, and in one would lose its way into other people's projects."""
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", CLONE_NEWNS)
    except PermissionError:
        call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())


def _pin(paths: list[str], scratch: str) -> None:
    """Stops the folders above these from being renamed, to put others in their place.

    A folder can't be renamed while it is a mount point, even in a copy of the tree that is out of
    sight. Mounting on the real ones would make each a file system that files can't be moved across.
    """
    above = {path[:end] for path in paths for end in range(1, len(path)) if path[end] == "/"}
    os.mkdir(copy := f"{SCRATCH}/root")
    os.mkdir(cover := f"{SCRATCH}/cover")
    call("mount", "/", copy, None, MS_BIND | MS_REC, None)
    call("mount", scratch, copy + SCRATCH, None, MS_BIND, None)
    for folder in sorted(above, reverse=True):
        call("mount", cover, copy + folder, None, MS_BIND, None)


def _handle(path: str) -> str:
    """A name for what is at this path now, whatever is later mounted over it."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"
