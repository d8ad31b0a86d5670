"""Landlock rulesets. They can only list what is allowed, so a denial lists everything else."""

import os
import stat
import struct
import sys

from nace_review.sandbox.kernel import call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
RULE_PATH, RULE_PORT = 1, 2
WRITE_FILE, READ_FILE, REFER, TRUNCATE, RESOLVE_UNIX = 1 << 1, 1 << 2, 1 << 13, 1 << 14, 1 << 16
MAKE_AND_REMOVE = 0b1_1111_1111 << 4
FOR_FILES = WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX
CONNECT_TCP = SCOPE_SIGNAL = 1 << 1
# The version that brought each. The first forbids moving any file between folders, so is no use.
SINCE_REFER, SINCE_TRUNCATE, SINCE_PORTS, SINCE_SIGNALS, SINCE_SOCKETS = 2, 3, 4, 6, 9


def version() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict(ruleset: int) -> None:
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def for_files(
    abi: int, readable: dict[str, bool], writable: dict[str, bool], reachable: dict[str, bool]
) -> int:
    """The longest path that matches counts. Any ruleset also shuts off other processes' memory."""
    writing = WRITE_FILE | MAKE_AND_REMOVE | (TRUNCATE if abi >= SINCE_TRUNCATE else 0)
    groups = {READ_FILE: readable, writing: writable}
    if abi >= SINCE_SOCKETS:
        groups[RESOLVE_UNIX] = reachable
    groups = {rights: paths for rights, paths in groups.items() if not all(paths.values())}
    scopes = SCOPE_SIGNAL if abi >= SINCE_SIGNALS else 0
    # Rules on files also forbid mounting, which an agent's own sandbox may need.
    if groups or not scopes:
        groups[REFER] = {}
    ruleset = _create(sum(groups), 0, scopes)
    for rights, paths in groups.items():
        denied = [path for path, allowed in paths.items() if not allowed]
        for path in ("/", *paths):
            _allow(ruleset, rights, path, denied)
    return ruleset


def for_ports(closed: frozenset[int]) -> int:
    ruleset = _create(0, CONNECT_TCP, 0)
    for port in range(2**16):
        if port not in closed:
            call("syscall", ADD_RULE, ruleset, RULE_PORT, struct.pack("QQ", CONNECT_TCP, port), 0)
    return ruleset


def _create(files: int, network: int, scopes: int) -> int:
    return call("syscall", CREATE_RULESET, struct.pack("3Q", files, network, scopes), 24, 0)


def _allow(ruleset: int, rights: int, path: str, denied: list[str]) -> None:
    if path in denied:
        return
    prefix = path.rstrip("/") + "/"
    try:
        if inside := [each for each in denied if each.startswith(prefix)]:
            for name in os.listdir(path):
                _allow(ruleset, rights, prefix + name, inside)
            return
        handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:  # gone, or closed to this user anyway
        return
    mode = os.fstat(handle).st_mode
    rights &= ~0 if stat.S_ISDIR(mode) else FOR_FILES
    if rights and not stat.S_ISLNK(mode):
        call("syscall", ADD_RULE, ruleset, RULE_PATH, struct.pack("=Qi", rights, handle), 0)
    os.close(handle)
