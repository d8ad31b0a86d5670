"""The Linux calls that Python does not wrap. The reaper loads this, so it imports little."""

import ctypes
import os

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP = 1, 4, 22
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """A function of the C library. Text is a path, and bytes are a structure."""
    result = getattr(_libc, name)(*map(_argument, arguments))
    if result < 0:
        number = ctypes.get_errno()
        paths = [each for each in arguments if isinstance(each, str)]
        raise OSError(number, f"{' '.join([name, *paths])}: {os.strerror(number)}")
    return int(result)


def prctl(option: int, *values: int | bytes) -> None:
    call("prctl", option, *values, *[0] * (4 - len(values)))


def _argument(value: int | str | bytes | None) -> object:
    if isinstance(value, int):
        return ctypes.c_long(value)
    return os.fsencode(value) if isinstance(value, str) else value
