"""The other end of `probe`: a process that loads agents, and writes a line about each."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import threading
from dataclasses import asdict
from pathlib import Path

from django.conf import settings

from gate.errors import LoadError
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.process.loading.describing import describe
from gate.process.report import Report
from nace_review.agents.loading import source_of
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import agents_project, enter_project

HEAD_START = 3  # seconds, after which a slow agent no longer holds up the next


def report_on(agent: Agent, connect: bool = False) -> Report:
    try:
        report = asyncio.run(describe(source_of(agent), connect))
        if agent.kind == AgentKind.GRAPH:
            report.warnings.extend(agents_project().ignored())
        return report
    except LoadError as error:
        return Report(str(error))


def main() -> None:
    # Agents may print and read, so the pipes move out of their way.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    request = json.loads(requests.readline())
    settings.AGENTS_DIR = request["folder"] and Path(request["folder"])
    enter_project()
    hook.install()
    hook.set_default(Gate.refusing())
    os.dup2(nowhere, 2)
    print(file=replies, flush=True)  # from here on, an end is an agent's doing
    turn = threading.Lock()

    def report(place: int, agent: Agent) -> None:
        line = json.dumps([place, asdict(report_on(agent, request["connect"]))])
        with turn:
            print(line, file=replies, flush=True)

    def end_with_parent() -> None:
        requests.read()
        os.killpg(0, signal.SIGKILL)  # its own group: this process, and what agents started

    watcher = threading.Thread(target=end_with_parent)
    watcher.start()
    for place, fields in enumerate(request["agents"]):
        thread = threading.Thread(target=report, args=[place, Agent(**fields)])
        thread.start()
        thread.join(HEAD_START)
    watcher.join()
