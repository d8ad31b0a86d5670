"""HTTP connections that are kept between requests, since a TLS handshake costs more than a call."""

from __future__ import annotations

import atexit
import os
import ssl
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection

CONNECT_SECONDS = 5
IDLE_SECONDS = 4  # less than servers and proxies keep one, so that none closes under a request
MAX_IDLE = 8
# By scheme and host, each with the time of its last use. The last was used last.
_idle: defaultdict[tuple[str, str], deque[tuple[HTTPConnection, float]]] = defaultdict(deque)


@contextmanager
def borrowed(scheme: str, host: str, seconds: float) -> Iterator[HTTPConnection]:
    """Read its response to the end. `seconds` is how long it may stay silent."""
    idle = _idle[scheme, host]
    kind = HTTPSConnection if scheme == "https" else HTTPConnection
    connection = _still_open(idle) or kind(host, timeout=min(seconds, CONNECT_SECONDS))
    try:
        if connection.sock is None:
            connection.connect()
        connection.sock.settimeout(seconds)
        yield connection
    except BaseException:
        connection.close()
        raise
    if connection.sock is None or len(idle) >= MAX_IDLE:
        connection.close()
    else:
        idle.append((connection, time.monotonic()))


def _still_open(idle: deque[tuple[HTTPConnection, float]]) -> HTTPConnection | None:
    with suppress(IndexError):
        while True:
            connection, used = idle.pop()
            if time.monotonic() - used < IDLE_SECONDS and not _hung_up(connection):
                return connection
            connection.close()
    return None


def _hung_up(connection: HTTPConnection) -> bool:
    """A server says nothing unasked but goodbye."""
    connection.sock.settimeout(0)
    try:
        connection.sock.recv(1)
    except OSError as error:
        return not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return True


def _close_all() -> None:
    for idle in list(_idle.values()):
        with suppress(IndexError):
            while True:
                idle.pop()[0].close()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_close_all)  # or two processes would read each other's answers
