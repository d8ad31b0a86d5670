"""Puts this process under the gate, as one run on the server."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping

from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.langchain.hook import cancelling, self_test
from gate.remote.ledger import RemoteLedger
from gate.remote.outputs import RecentOutputs
from gate.remote.run import RemoteRun
from gate.remote.server import Server

__all__ = ["install", "self_test"]


def install(settings: Mapping[str, str], report_status: Callable[[str], None]) -> None:
    hook.install()
    cancelling.install()
    run = RemoteRun(
        Server(settings["NACE_REVIEW_URL"], settings["NACE_REVIEW_TOKEN"]),
        about=lambda: {"program": os.path.basename(sys.argv[0]) if sys.argv else ""},
        opened=lambda run_id: report_status(f"run {run_id}"),
    )
    supervisor = int(settings["NACE_REVIEW_SUPERVISOR"])

    @atexit.register
    def end() -> None:
        # `run` ends the run of its own child, since only it learns the exit code.
        if os.getppid() != supervisor:
            run.end(int(hasattr(sys, "last_value")))

    gate = Gate(RemoteLedger(run.ask, float(settings["NACE_REVIEW_TIMEOUT"])))
    gate.outputs = RecentOutputs()
    hook.set_default(gate)
