"""Puts this process under the gate, one framework at a time."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping

from gate.remote.runs import Runs
from gate.remote.server import Server

_made: dict[str, Runs] = {}


def runs_of_process(settings: Mapping[str, str], report: Callable[[str], None]) -> Runs:
    """The same for every framework, even if two threads load one each at once."""
    server = Server(settings["NACE_REVIEW_URL"], settings["NACE_REVIEW_TOKEN"])
    new = Runs(server, float(settings["NACE_REVIEW_TIMEOUT"]), report)
    if (runs := _made.setdefault("runs", new)) is new:

        @atexit.register
        def end() -> None:
            # `run` ends the runs of its own child, since only it learns the exit code.
            if os.getppid() != int(settings["NACE_REVIEW_SUPERVISOR"]):
                runs.end(int(hasattr(sys, "last_value")))

    return runs
