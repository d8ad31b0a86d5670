"""Starts a process for each agent as its runs need one, and ends those that are stuck or idle."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from django.conf import settings

from gate.errors import GateError, LoadError
from gate.process import wire
from nace_review import db
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.sandbox.process import spawn
from nace_review.worker.process import AgentFailed, AgentProcess, ProcessEnded

LOAD_SECONDS = 60
IDLE_SECONDS = 900
MAX_IDLE, SPARE_SECONDS = 4, 3  # any more idle processes than these end so much sooner
log = logging.getLogger(__name__)


@dataclass
class _Watched:
    slug: str
    deployment: int
    ready: asyncio.Task[None] = field(init=False)
    ping: asyncio.Future[None] | None = None
    silent: int = 0  # seconds


class Supervisor:
    """Use it only on the worker's loop."""

    def __init__(self) -> None:
        self.processes: dict[AgentProcess, _Watched] = {}
        # Runs whose process keeps dying take turns in one apart, to show whose fault it is.
        self.suspects: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._current: dict[tuple[int, bool], AgentProcess] = {}

    async def process_for(self, agent: Agent, *, apart: bool = False) -> AgentProcess:
        """One that has loaded the agent. Raises LoadError, AgentFailed or ProcessEnded."""
        while True:
            process = self._current.get((agent.id, apart))
            if process and not process.retired:
                process.retired = self.processes[process].deployment < agent.deployment
            if process is None or process.retired:
                process = self._current[agent.id, apart] = self._start(agent)
            process.idle_since = time.monotonic()
            ready = self.processes[process].ready
            await asyncio.shield(ready)
            if not process.retired:
                return process

    def _start(self, agent: Agent) -> AgentProcess:
        process = AgentProcess()
        watched = self.processes[process] = _Watched(agent.slug, agent.deployment)

        async def load() -> None:
            try:
                launch, source = await db.offload(launch_of, agent)
                await process.start(partial(spawn, launch, entry="gate.process.start"))
                # The worker has tested the gate against its own libraries, but not a project's.
                asked = {"source": source, "self_test": launch.python != sys.executable}
                async with asyncio.timeout(LOAD_SECONDS):
                    process.version = str(await process.ask(wire.PROCESS, "load", **asked))[:100]
            except BaseException as error:
                process.kill()
                if isinstance(error, ProcessEnded):
                    error.loading = True
                if isinstance(error, TimeoutError):
                    raise LoadError(f"It was still loading after {LOAD_SECONDS} seconds.") from None
                raise
            process.idle_since = time.monotonic()

        watched.ready = asyncio.create_task(load())
        watched.ready.add_done_callback(lambda done: done.cancelled() or done.exception())
        return process

    async def check(self) -> None:
        """Call it every second."""
        for process, watched in list(self.processes.items()):
            if watched.ready.done() and process.retired and not process.guests:
                process.kill()
                del self.processes[process]
            elif await asyncio.to_thread(process.memory) > settings.AGENT_MEMORY_MB << 20:
                log.error("An agent's process used too much memory", extra={"agent": watched.slug})
                process.kill(
                    f"used more than {settings.AGENT_MEMORY_MB} MB of memory", by_worker=True
                )
            elif watched.ready.done():
                await self._check_answers(process, watched)
        self._retire_idle()
        self._current = {key: each for key, each in self._current.items() if not each.retired}

    async def _check_answers(self, process: AgentProcess, watched: _Watched) -> None:
        """Counts checks, not time, since it may have been this worker that stood still."""
        if watched.ping is None or watched.ping.done():
            watched.ping, watched.silent = process.ask(wire.PROCESS, "ping"), 0
            watched.ping.add_done_callback(lambda done: done.exception())
            return
        watched.silent += 1
        if watched.silent < settings.BLOCKED_LOOP_SECONDS:
            return
        log.error("An agent's process is stuck", extra={"agent": watched.slug})
        working = [guest for guest in process.guests.values() if guest.working]
        culprit = working[0] if len(working) == 1 else None
        with suppress(TimeoutError, GateError, TypeError):
            channel = await asyncio.wait_for(process.ask(wire.PROCESS, "culprit"), 0.5)
            culprit = process.guests.get(channel, culprit)
        if culprit:
            reason = (
                f"The agent blocked the event loop for {watched.silent} seconds. "
                "Make its slow work async, or its node sync."
            )
            culprit.cut_off(AgentFailed(reason, ""))
        process.kill(f"did not answer for {watched.silent} seconds", by_worker=not culprit)

    def _retire_idle(self) -> None:
        loaded = (each for each, watched in self.processes.items() if watched.ready.done())
        idle = sorted((each for each in loaded if not each.guests), key=lambda p: -p.idle_since)
        for place, process in enumerate(idle):
            limit = IDLE_SECONDS if place < MAX_IDLE else SPARE_SECONDS
            process.retired |= time.monotonic() - process.idle_since > limit

    async def stop(self) -> None:
        for process, watched in self.processes.items():
            watched.ready.cancel()
            process.kill()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(each.gone() for each in self.processes)), 5)
