"""One attempt at a run: from claiming its lease to its end, or to a pause that frees the worker."""

from __future__ import annotations

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from gate.core.ledger import Status
from gate.core.modes import Mode
from gate.core.values import clip
from gate.errors import GateError, Halted
from gate.judges.judge import Judge
from gate.process.facts import RunFacts
from gate.process.wire import Frame
from nace_review.runs import leases
from nace_review.runs.end_users import decrypted
from nace_review.runs.leases import ClaimedRun, Write
from nace_review.runs.models import Run, RunStatus
from nace_review.runs.outputs import OutputPage
from nace_review.runs.writer import Writer
from nace_review.worker import requests
from nace_review.worker.ledger import HostedLedger
from nace_review.worker.loading import explain, load_with_retries
from nace_review.worker.pauses import GraphStop, Pauses
from nace_review.worker.process import AgentFailed, AgentProcess, ProcessEnded
from nace_review.worker.stream import Stream
from nace_review.worker.supervisor import Supervisor
from nace_review.worker.waiting import Stay

T = TypeVar("T")
ASYNC = Mode.ASYNC
MAX_CRASHES = 10
SUSPECT, MAX_DEATHS = 2, 4  # deaths of its process after which a run goes apart, and then fails
log = logging.getLogger(__name__)


class Attempt:
    """Make it on a database thread, and await `advance` on the worker's loop."""

    def __init__(self, claim: ClaimedRun, judge: Judge | None, staying: set[Stay]) -> None:
        self.writer, self._judge = Writer(claim.lease), judge
        self.stay = Stay(self.writer, staying)
        self._held_up = False  # it waits for a process
        self._task: asyncio.Task[Any] | None = None
        self._process: AgentProcess | None = None
        self._channel = 0
        self._turn = AsyncExitStack()  # among the suspects
        self._cause: BaseException | None = None
        self._clock = time.monotonic()
        self._read(claim)

    def _read(self, claim: ClaimedRun) -> None:
        self.writer.lease, self._claim = claim.lease, claim
        self.ledger = HostedLedger(self.writer, claim, self._judge)
        self._stream = Stream(self.ledger, claim.new_thread) if self.run.request else None
        self.requests = requests.Requests(self.ledger, self.stay, self._stream)
        self.pauses = Pauses(self.ledger, claim.interrupts)
        self._steps_before, tables = self.run.steps, self.requests.tables
        self._latest = None if claim.new_thread else tables.get_tuple(tables.at("", None))

    @property
    def run(self) -> Run:
        return self.writer.lease.run

    @property
    def working(self) -> bool:
        return not (self.stay.is_waiting or self._held_up)

    @property
    def busy(self) -> bool:
        """A tool may be running beside a call that waits, although the run's clock has stopped."""
        return self.working or self.requests.runs_a_tool

    def count_time(self) -> bool:
        """Adds the time worked since the last count. False once the run is over its limit."""
        before, self._clock = self._clock, time.monotonic()
        if self.working:
            self.run.worked_seconds += self._clock - before
        return self.run.worked_seconds <= self.run.agent.max_seconds

    @contextmanager
    def _stop_clock(self) -> Iterator[None]:
        self._held_up = True
        try:
            yield
        finally:
            self._held_up = False

    def handle(self, name: str, args: dict[str, Any]) -> Awaitable[Any] | None:
        with self._halting():
            if name not in requests.NAMES:
                raise LookupError(name)
            work = getattr(self.requests, name)(**args)
        return work and self._finishing(work, name)

    async def _finishing(self, work: Awaitable[Any], name: str) -> Any:
        if name == "wait":
            await self._turn.aclose()
            self._tell_of_calls()
        with self._halting():
            done = await work
            held = name == "submit" and done.status is Status.PENDING
            if held or name in ("wait", "withdraw", "give_up", "block"):
                self._tell_of_calls()
            return done

    def _tell_of_calls(self) -> None:
        if self._stream:
            self._stream.tell_of_calls()

    async def _with_events(self, change: Callable[..., T], *args: Any) -> T:
        """Changes the run's status. A client that sees the change then has all events before it."""
        if self._stream is None:
            return await self.writer.do(ASYNC, change, [], *args)
        async with self._stream.storing() as unstored:
            return await self.writer.do(ASYNC, change, unstored, *args)

    @contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._cause = self._cause or error
            raise self.writer.halt(explain(error)) from error

    def cut_off(self, cause: BaseException | None = None) -> None:
        """Ends it where it is, for that cause or for the writer's `stop`."""
        if task := self._task:
            self._cause, self._task = self._cause or cause, None
            task.cancel()

    async def advance(self, supervisor: Supervisor) -> bool:
        """True if the run is queued again."""
        self._task = asyncio.current_task()
        try:
            async with self._turn:
                await self._open(supervisor)
                while (again := await self._go_on()) is None:
                    await self._turn.aclose()
                    await self._stay_for_an_answer()
            return again
        except BaseException as error:
            self._task, cause = None, self._cause or error
            self._halt(cause)
            self.stay.end()
            if self._stream:
                await self._stream.stored()
            with suppress(Halted):
                await self.writer.do_anyway(ASYNC, self._save)
            with suppress(Halted):
                return await self.writer.do_anyway(ASYNC, self.give_up, cause)
            return False
        finally:
            self._task = None

    async def leave(self) -> None:
        """Takes what is left of the run out of its process. A running tool may still finish."""
        process, channel, self._process = self._process, self._channel, None
        if process is None:
            return
        if self.writer.stop:
            with suppress(GateError):
                process.retired |= not await process.ask(channel, "cancel")
        else:
            process.send(Frame(channel, 0, "forget", None))
        process.dismiss(channel)

    def _halt(self, cause: BaseException) -> None:
        run = self.run
        if not isinstance(cause, ProcessEnded):
            self.writer.halt(explain(cause), requeue=self._was_paused(cause))
            return
        if self.busy:
            before = 0 if run.steps > self._steps_before + 1 else run.deaths
            run.deaths = before + (SUSPECT if cause.by_worker else 1)
        reason = f"{cause} That happened each time that this run was tried, so it was given up."
        self.writer.halt(reason, requeue=run.deaths < MAX_DEATHS)

    def _was_paused(self, cause: BaseException) -> bool:
        """What a paused run kept open has broken, so it goes on as one that has lost it."""
        return isinstance(cause, AgentFailed) and cause is self._cause and not self.working

    def give_up(self, error: BaseException | None = None) -> bool:
        """Acts on the writer's `stop`. True if the run is queued again."""
        stop = self.writer.stop
        if stop is None or stop.requeue:
            return leases.release(self.writer.lease, cut_off=True)
        # The reason may quote arguments, so it goes to the run and not to the log.
        log.warning("A run failed", extra={"run": str(self.run.id)})
        own = "".join(traceback.format_exception(error)) if isinstance(error, Exception) else ""
        trace = error.traceback if isinstance(error, AgentFailed) else own
        mask = self.ledger.masker.text
        ending = {"error": clip(mask(stop.reason), 2000), "traceback": clip(mask(trace), 50_000)}
        leases.stop_run(self.run, RunStatus.FAILED, **ending)
        return False

    def _ask(self, name: str, /, **args: Any) -> Awaitable[Any]:
        assert self._process
        return self._process.ask(self._channel, name, **args)

    def _facts(self) -> RunFacts:
        run, claim = self.run, self._claim
        sent = (str(run.id), run.thread_id, run.input, run.context)
        state = (run.attempts, bool(run.crashes), claim.new_thread, claim.follows_unfinished)
        stream = self._stream
        client = (run.request, stream.digests, stream.continues) if stream else ()
        facts = RunFacts(*sent, *state, self.ledger.past(), *client)
        latest, self._latest = self._latest, None
        return replace(facts, latest=latest, end_user=decrypted(run.end_user))

    async def _open(self, supervisor: Supervisor) -> None:
        run = self.run
        self.writer.require_going()
        if run.crashes >= MAX_CRASHES:
            raise Halted(f"The run was cut off {MAX_CRASHES} times in a row, so it was given up.")
        if apart := run.deaths >= SUSPECT:
            with self._stop_clock():
                await self._turn.enter_async_context(supervisor.suspects[run.agent_id])

        async def open_graph() -> None:
            await self.leave()
            with self._stop_clock():
                self._process = process = await supervisor.process_for(run.agent, apart=apart)
            self._channel, run.version = process.admit(self), process.version
            limit = (await self._ask("open", run=self._facts()))["recursion_limit"]
            limit = (run.request or {}).get("config", {}).get("recursion_limit") or limit
            self.requests.recursion_limit = limit and int(limit)

        if not self.pauses.at_breakpoint:
            await load_with_retries(self.ledger, open_graph, self._stop_clock)

    async def _go_on(self) -> bool | None:
        """True if the run is queued again. None if it has paused, and stays in its process."""
        if self.pauses.at_breakpoint:
            again = await self._with_events(self._release, False, bool(self._process))
            return None if self._process else again
        await self.pauses.check_edits(lambda edits: self._ask("check_edits", edits=edits))
        await self.pauses.check_standing_approvals()
        self._tell_of_calls()
        answers = self.pauses.answers()
        asked = {"answers": answers, "refusable": self.pauses.refusable()}
        stop = GraphStop.model_validate(await self._ask("advance", **asked))
        if stop.ended:
            await self._with_events(self._succeed, stop.output, stop.output_key)
            return False
        again = await self._pause(stop)
        if self._stream:
            self._stream.tell_of_calls()
            self._stream.tell_of_interrupts(() if again else self.pauses.open)
        kept = stop.open and self.stay.has_room(stop.alive) and not self.requests.lost
        if not self.requests.lost:
            self.stay.note(stop.alive)
        if kept:
            await self._with_events(self._release, again, True)
            return None
        if stop.open:
            await self._ask("close")
        # A run that has lost something goes on at once, to put that on its cards.
        return await self._with_events(self._release, again or bool(self.run.alive))

    async def _pause(self, stop: GraphStop) -> bool:
        """True if the run needs nobody."""
        if stop.refused is not None:
            await self.pauses.ask_again(stop.refused)
            return False
        if stop.interrupts or self._claim.interrupts:
            # A question is saved before it is shown, and an answer before it counts as used.
            await self.writer.do(ASYNC, self._save)
        return await self.pauses.settle(stop, await self.requests.scene(stop.history))

    async def _stay_for_an_answer(self) -> None:
        lease, limit = self.writer.lease, self.requests.recursion_limit
        with self.stay.waiting() as news:
            while not (
                claim := await self.writer.do(ASYNC, leases.claim, self.run.id, lease.run.lease)
            ):
                await news.wait()
                news.clear()
            await self.writer.do(ASYNC, self._read, claim)
            self.count_time()
        self.requests.recursion_limit = limit
        await self._ask("resume", run=self._facts())

    @contextmanager
    def _saving(self) -> Iterator[list[Write]]:
        self.count_time()
        with self.requests.tables.saving() as writes, self.requests.transcript.saving() as lines:
            yield [*writes, *lines]

    def _save(self) -> None:
        with self._saving() as rest:
            leases.write(self.writer.lease, rest)

    def _release(self, events: list[Write], again: bool = False, kept: bool = False) -> bool:
        if self.stay.waits:
            self.pauses.forget_used_answers()
        with self._saving() as rest:
            return leases.release(self.writer.lease, again=again, kept=kept, along=[*rest, *events])

    def _succeed(self, events: list[Write], output: Any, key: str | None) -> None:
        run, history = self.run, self.ledger.history
        if run.steps == self._steps_before and not run.crashes and history.unmet_approvals():
            raise self.writer.halt(
                "The agent's graph no longer has the step at which this run was waiting."
            )
        if isinstance(output, dict) and isinstance(output.get("messages"), list):
            output["messages"] = self.ledger.masker.text(output["messages"])
        run.alive, page = "", OutputPage(key, self.requests.output_follows) if key else None
        with self._saving() as rest:
            end = leases.stop_run if history.has_open_calls() else leases.end_run
            end(run, RunStatus.SUCCEEDED, output=output, page=page, along=[*rest, *events])
