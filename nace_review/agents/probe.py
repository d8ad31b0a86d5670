"""Loads agents in a process of their own, which may hang or die, and always reads fresh code."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from django.conf import settings

from gate.process.report import Report
from nace_review.agents.models import Agent

PATIENCE = 45  # seconds without news of any agent


def probe(
    agents: Sequence[Agent], connect: bool = False, *, again: bool = True
) -> Iterator[tuple[Agent, Report]]:
    """A report for each agent, as it comes. One whose process ended is tried `again`, alone."""
    if not agents:
        return
    left = dict(enumerate(agents))
    with TemporaryFile() as errors, _start(agents, connect, errors) as process:
        assert process.stdout
        try:
            unread, began = b"", False
            while left and (heard := select.select([process.stdout], [], [], PATIENCE)[0]):
                if not (more := os.read(process.stdout.fileno(), 2**20)):
                    break
                *lines, unread = (unread + more).split(b"\n")
                began = began or b"" in lines
                for place, fields in map(json.loads, filter(None, lines)):
                    yield left.pop(place), Report(**fields)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        errors.seek(0)
        complaint = errors.read(2**16).decode(errors="replace").strip().rpartition("\n")[2]
    if heard and again and not began:
        yield from probe(agents, connect, again=False)
        return
    for agent in left.values():
        if not heard:
            yield agent, Report(f"It was still loading after {PATIENCE} seconds.")
        elif again:  # it may have been another agent's doing, or nobody's
            yield from probe([agent], connect, again=False)
        elif not began:
            yield agent, Report(f"The process that loads agents did not start. {complaint}".strip())
        else:
            error = f"Loading it ended the process, with status {process.returncode}."
            yield agent, Report(error)


def _start(agents: Sequence[Agent], connect: bool, errors: IO[bytes]) -> subprocess.Popen[bytes]:
    """It ends by itself when its input closes, so it does not outlive this process."""
    folder = settings.AGENTS_DIR
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOT, json.dumps(sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        bufsize=0,
        start_new_session=True,
    )
    request = {
        "folder": folder and str(folder),
        "connect": connect,
        "agents": [{"kind": a.kind, "graph": a.graph, "blueprint": a.blueprint} for a in agents],
    }
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(request).encode() + b"\n")
    return process


_BOOT = """
import json, sys
sys.path[:] = json.loads(sys.argv.pop())
import django
django.setup()
from nace_review.agents.prober import main
main()
"""
