"""One attempt at a run: from claiming its lease to its next pause, or its end."""

from __future__ import annotations

import asyncio
import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import is_invalid_resume
from langgraph.types import Command, Interrupt

from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import clip
from gate.errors import GateError, Halted, ToolDenied
from gate.judges.judge import Judge
from gate.langchain.gate import Gate
from gate.langchain.messages import read_message
from gate.langchain.places import Place, Step, at
from gate.masking.masker import schema_secrets
from gate.process.loading.contents import every_tool
from gate.process.loading.contexts import configurable_of, context_for
from gate.process.loading.factories import GraphRequest
from gate.process.loading.versions import version_of
from nace_review.agents.inputs import read_input
from nace_review.agents.loading import open_graph
from nace_review.agents.models import INPUT
from nace_review.ledger import outputs
from nace_review.ledger.masking import thread_masker
from nace_review.runs import leases, models
from nace_review.runs.leases import Claim, Write
from nace_review.runs.writer import Writer
from nace_review.worker.ledger import HostedLedger
from nace_review.worker.loading import load_with_retries
from nace_review.worker.pauses import Pauses, breakpoint_at
from nace_review.worker.saver import Saver
from nace_review.worker.serde import Serde
from nace_review.worker.store import Store
from nace_review.worker.transcript import Transcript
from nace_review.worker.unanswered_calls import RUN_MARK, input_with_answers

MAX_CRASHES = 10
log = logging.getLogger(__name__)


def _may_inherit_secrets(claim: Claim, has_calls: bool) -> bool:
    """From an earlier run, an answer or the input, none of which the run's own calls tell of."""
    follows = not (claim.new_thread or has_calls)
    marked = schema_secrets("", claim.lease.run.agent.input_schema or {})
    return follows or bool(claim.interrupts or marked)


def _sent_to_thread(claim: Claim) -> list[Message]:
    fields, runs = claim.lease.policy.user_input, (*claim.earlier_runs, claim.lease.run)
    return [each for run in runs for each in read_input(run.input, fields, run.said, run.context)]


class Attempt:
    """Make it on a database thread, and await `advance` on the workers' loop."""

    def __init__(self, claim: Claim, judge: Judge | None) -> None:
        self.claim = claim
        self.lease, self.run = claim.lease, claim.lease.run
        self.writer = Writer(self.lease)
        self.ledger = HostedLedger(self.writer, judge)
        calls = self.ledger.history.where()
        self.ledger.precedents.answered_at = [each.answered_at for each in claim.interrupts]
        if self.ledger.masker.patterns or _may_inherit_secrets(claim, bool(calls)):
            self.ledger.masker = thread_masker(self.run.thread_id)
        self.ledger.masker.marked(INPUT, [self.run.input, self.run.context])
        self.saver = Saver(
            self.writer,
            Serde(self.ledger.blobs),
            empty=claim.new_thread,
            after_unfinished=claim.follows_unfinished,
        )
        self.gate = Gate(
            self.ledger,
            resumable=self.saver.resumable,
            said=_sent_to_thread(claim),
            outputs=[*outputs.of_earlier_runs(claim.earlier_runs), *outputs.outputs_of(calls)],
            past=self.ledger.past(),
            version_of=version_of,
        )
        self.pauses = Pauses(self.ledger, claim.interrupts)
        self.transcript = Transcript(self.ledger, self._new_messages())
        self.task: asyncio.Task[Any] | None = None
        self._clock = time.monotonic()

    def count_time(self) -> bool:
        """Adds the time worked since the last count. False once the run is over its limit."""
        before, self._clock = self._clock, time.monotonic()
        if not self.ledger.waiting:
            self.run.worked_seconds += self._clock - before
        return self.run.worked_seconds <= self.run.agent.max_seconds

    async def advance(self) -> bool:
        """True if the run is queued again."""
        try:
            return await self._advance()
        except BaseException as error:
            self.gate.closed = True
            self.writer.halt(_explain(error))
            with suppress(Halted):
                await self.writer.do_anyway(Mode.ASYNC, self._save)
            with suppress(Halted):
                return await self.writer.do_anyway(Mode.ASYNC, self.give_up, error)
            return False
        finally:
            self.transcript.over = True

    def give_up(self, error: BaseException | None = None) -> bool:
        """Acts on the writer's `stop`, from any thread. True if the run is queued again."""
        stop = self.writer.stop
        if stop is None or stop.requeue:
            return leases.release(self.lease, cut_off=True)
        # The reason may quote arguments, so it goes to the run and not to the log.
        log.warning("A run failed", extra={"run": str(self.run.id)})
        trace = "".join(traceback.format_exception(error)) if error else ""
        mask = self.ledger.masker.text
        ending = {"error": clip(mask(stop.reason), 2000), "traceback": clip(mask(trace), 50_000)}
        leases.stop_run(self.run, models.RunStatus.FAILED, **ending)
        return False

    def _new_messages(self) -> int | None:
        if self.run.crashes or self.claim.follows_unfinished:
            return None
        sent = (self.run.input or {}).get("messages", []) if self.run.attempts == 1 else []
        return len(sent) if isinstance(sent, list) else 1

    async def _advance(self) -> bool:
        run = self.run
        if run.crashes >= MAX_CRASHES:
            raise Halted(f"The run was cut off {MAX_CRASHES} times in a row, so it was given up.")
        if self.pauses.at_breakpoint:
            return await self.writer.do(Mode.ASYNC, self._release)
        config: RunnableConfig = {
            "configurable": {**configurable_of(run.context), "thread_id": run.thread_id},
            "metadata": {RUN_MARK: str(run.id)},
        }
        request = GraphRequest(config, Store(self.writer), run.context)
        with self.gate.applied():
            async with AsyncExitStack() as stack:
                loaded = await load_with_retries(self.ledger, lambda: self._load(request, stack))
                ours = {"checkpointer": self.saver, "store": request.store}
                graph = loaded.copy({**ours, "auto_validate": False})
                self.saver.serve(graph)
                steps = run.steps
                try:
                    raised = await self._stream(graph, config)
                except Exception as error:
                    if is_invalid_resume(error) and await self.pauses.ask_again(error):
                        return await self.writer.do(Mode.ASYNC, self._release)
                    raise
                await self.gate.close(Mode.ASYNC)
        if raised:
            return await self._pause(raised, loaded)
        if run.steps == steps and not run.crashes and self.ledger.history.unmet_approvals():
            raise Halted("The agent's graph no longer has the step at which this run was waiting.")
        await self.writer.do(Mode.ASYNC, self._succeed)
        return False

    async def _load(self, request: GraphRequest, stack: AsyncExitStack) -> Any:
        # Each try counts its calls from one, so that a factory's own call is not made twice.
        with at(Place(self.gate, Step(""))):
            return await stack.enter_async_context(open_graph(self.run.agent, request))

    async def _stream(self, graph: Any, config: RunnableConfig) -> list[Interrupt]:
        """Runs the graph as far as it goes, and gives the interrupts at which it stopped."""
        if self.run.crashes and (missed := await self._missed_breakpoint(graph, config)):
            return [missed]
        stream = graph.astream(
            await self._input(graph, config),
            config,
            context=context_for(graph, self.run.context),
            stream_mode=["values", "updates", "messages"],
            output_keys=graph.output_channels,
            durability="sync",
        )
        raised: list[Interrupt] = []
        paused = False
        async with aclosing(stream):
            async for kind, item in stream:
                if kind == "values":
                    self.transcript.saw_state(item)
                elif kind == "messages":
                    self.transcript.saw_chunk(item[0])
                elif "__interrupt__" in item:
                    paused = True
                    raised += item["__interrupt__"]
        return [breakpoint_at(await graph.aget_state(config))] if paused and not raised else raised

    async def _input(self, graph: Any, config: RunnableConfig) -> Any:
        await self.pauses.check_edits(graph)
        if answers := self.pauses.answers():
            return Command(resume=answers)
        if self.run.attempts > 1:
            latest = await self.saver.aget_tuple(config)
            if latest and latest.metadata.get(RUN_MARK) == str(self.run.id):
                return None  # it had begun, so it goes on from there
        if self.claim.follows_unfinished:
            return await input_with_answers(graph, config, self.writer, self.run.input)
        return self.run.input

    async def _missed_breakpoint(self, graph: Any, config: RunnableConfig) -> Interrupt | None:
        """A crash may have come between reaching a breakpoint and telling anyone."""
        stops = graph.interrupt_before_nodes
        if not stops:
            return None
        state = await graph.aget_state(config)
        ours = (state.metadata or {}).get(RUN_MARK) == str(self.run.id)
        if not ours or not any(stops == "*" or node in stops for node in state.next):
            return None
        missed = breakpoint_at(state)
        asked = models.Interrupt.objects.filter(run=self.run.id, key=missed.id)
        return None if await self.writer.do(Mode.ASYNC, asked.exists) else missed

    async def _pause(self, raised: list[Interrupt], graph: Any) -> bool:
        asks = any(each.id not in self.gate.held for each in raised)
        if asks or self.claim.interrupts:
            # A question is saved before it is shown, and an answer before it counts as used.
            await self.writer.do(Mode.ASYNC, self._save)
        tools = every_tool(graph) if asks else []
        scene = Scene(self.transcript.messages, self.gate.said, self.gate.outputs, read_message)
        again = await self.pauses.settle(raised, self.gate, scene, tools)
        return await self.writer.do(Mode.ASYNC, self._release, again)

    @contextmanager
    def _saving(self) -> Iterator[list[Write]]:
        self.count_time()
        with self.saver.tables.saving() as writes, self.transcript.saving() as lines:
            yield [*writes, *lines]

    def _save(self) -> None:
        with self._saving() as rest:
            leases.write(self.lease, rest)

    def _release(self, again: bool = False) -> bool:
        with self._saving() as rest:
            return leases.release(self.lease, again=again, along=rest)

    def _succeed(self) -> None:
        with self._saving() as rest:
            output = self.transcript.output()
            end = leases.stop_run if self.ledger.history.has_open_calls() else leases.end_run
            end(self.run, models.RunStatus.SUCCEEDED, output=output, along=rest)


def _explain(error: BaseException) -> str:
    if isinstance(error, Halted | GateError) and not isinstance(error, ToolDenied):
        return str(error)
    return f"{type(error).__name__}: {error}"
