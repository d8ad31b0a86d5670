"""Refuses the ways to a TCP port that Landlock does not watch. Programs fall back to plain TCP."""

import ctypes
import errno
import os
import struct

from nace_review.sandbox import kernel

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # offsets in what a filter is given
ALLOW, FAIL, FILTER_MODE = 0x7FFF0000, 0x50000, 2
AF_SMC, IPPROTO_SMC, IPPROTO_MPTCP, MSG_FASTOPEN = 43, 256, 262, 0x20000000
IO_URING_SETUP, X32_CALLS = 425, 0x40000000
# The architecture's id, and its numbers for socket, sendto, sendmsg and sendmmsg.
MACHINES = {"x86_64": (0xC000003E, 41, 44, 46, 307), "aarch64": (0xC00000B7, 198, 206, 211, 269)}


def allow_only_plain_tcp() -> None:
    if os.uname().machine not in MACHINES:
        return
    architecture, socket, sendto, sendmsg, sendmmsg = MACHINES[os.uname().machine]
    missing = (RETURN, 0, 0, FAIL | errno.ENOSYS)
    program = [
        *[(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, architecture), missing],
        *[(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, X32_CALLS), missing],
        *[(IF_EQUAL, 0, 1, IO_URING_SETUP), missing],
    ]
    for number, argument, test, value, error in (
        (socket, 0, IF_EQUAL, AF_SMC, errno.EAFNOSUPPORT),
        (socket, 2, IF_EQUAL, IPPROTO_SMC, errno.EPROTONOSUPPORT),
        (socket, 2, IF_EQUAL, IPPROTO_MPTCP, errno.EPROTONOSUPPORT),
        (sendto, 3, IF_ANY_BIT, MSG_FASTOPEN, errno.EOPNOTSUPP),
        (sendmsg, 2, IF_ANY_BIT, MSG_FASTOPEN, errno.EOPNOTSUPP),
        (sendmmsg, 3, IF_ANY_BIT, MSG_FASTOPEN, errno.EOPNOTSUPP),
    ):
        program += [(LOAD, 0, 0, NUMBER), (IF_EQUAL, 0, 3, number)]
        program += [(LOAD, 0, 0, ARGUMENTS + 8 * argument), (test, 0, 1, value)]
        program += [(RETURN, 0, 0, FAIL | error)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    kernel.prctl(kernel.PR_SET_SECCOMP, FILTER_MODE, header)
