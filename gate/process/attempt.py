"""One attempt at a run, inside its agent's process: the graph, from one pause to the next."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import is_invalid_resume
from langgraph.types import Interrupt, StateSnapshot

from gate.core.interrupts import InterruptKind, recognise
from gate.core.modes import Mode
from gate.core.values import plain
from gate.langchain.gate import Gate
from gate.langchain.past import PastCall
from gate.process.alive import LiveState
from gate.process.answers import call_asked_about, faults_of_answers
from gate.process.client import inputs
from gate.process.client.inquiries import checkpoint_of
from gate.process.client.request import ClientRequest
from gate.process.client.stream import OWN_MODES, ClientStream
from gate.process.connection import WorkerChannel
from gate.process.end_user import configurable_for
from gate.process.facts import RUN_MARK, RunFacts
from gate.process.ledger import WorkerLedger
from gate.process.loading.contents import every_tool
from gate.process.loading.contexts import configurable_of
from gate.process.loading.versions import version_of
from gate.process.messages import MessageSender, StateWatcher
from gate.process.output import output_of
from gate.process.saver import Saver
from gate.process.texts import Texts
from gate.process.unanswered_calls import input_with_answers
from gate.process.waiting import WaitPlanner

MAX_RESULT = 32 * 2**20  # characters


class GraphAttempt:
    def __init__(
        self, worker: WorkerChannel, run: RunFacts, live: LiveState, alive: Callable[[], list[str]]
    ) -> None:
        self._worker, self._run = worker, run
        texts, self._messages = Texts(worker), MessageSender(worker)
        self._saver = Saver(worker, texts, run, live)
        self._watcher = StateWatcher(worker, self._messages, run)
        waiting = WaitPlanner(
            worker, alive, lambda names: live.changed_by_saving(names, texts.serde())
        )
        self.gate = waiting.gate = Gate(
            WorkerLedger(worker, texts, self._messages, waiting),
            resumable=self._saver.resumable,
            said=(),  # the worker knows
            past=[PastCall(**call) for call in run.past],
            version_of=version_of,
            may_stay=True,
            max_result=MAX_RESULT,
        )
        self.config: RunnableConfig = {
            "configurable": {
                **configurable_of(run.context),
                **configurable_for(run.end_user),
                "thread_id": run.thread_id,
            },
            "metadata": {RUN_MARK: run.id},
        }
        self._request = ClientRequest(**run.request or {})
        self._client = ClientStream(worker, run, self._request) if run.request else None
        if self._client:
            self.config = inputs.with_config(self.config, self._request)

    async def advance(
        self, graph: Any, context: Any, answers: dict[str, Any], refusable: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """Runs the graph as far as it goes. Gives the fields of the worker's `GraphStop`."""
        graph = graph.copy({"checkpointer": self._saver, "auto_validate": False})
        if self._client:
            graph = inputs.with_options(graph, self._request)
        self._saver.serve(graph)
        if self._request.supersteps:
            return await self._update(graph, self._request.supersteps)
        try:
            raised = await self._stream(graph, context, answers)
        except Exception as error:
            if not (is_invalid_resume(error) and refusable):
                raise
            await self.gate.close(Mode.ASYNC)
            return {"refused": faults_of_answers(error, refusable)}
        await self.gate.close(Mode.ASYNC)
        if not raised:
            return {"ended": True, **await output_of(self._watcher, self._worker)}
        own = [each for each in raised if each.id not in self.gate.held]
        tools = every_tool(graph) if own else []
        return {
            "held": list(self.gate.held),
            "interrupts": [self._describe(each, tools) for each in own],
            "history": self._messages.numbers(self._watcher.messages if own else ()),
        }

    async def _update(self, graph: Any, supersteps: list[Any]) -> dict[str, Any]:
        assert self._client
        if latest := await self._own_checkpoint():
            made = latest.config
        else:
            config = inputs.at_checkpoint(self.config, self._request.checkpoint)
            made = await graph.abulk_update_state(config, inputs.updates_of(supersteps))
        self._client.close((await graph.aget_state(self.config)).values)
        await self.gate.close(Mode.ASYNC)
        return {"ended": True, "output": {"checkpoint": checkpoint_of(made)}}

    def _describe(self, interrupt: Interrupt, tools: Any) -> dict[str, Any]:
        value, schema = plain(interrupt.value), plain(interrupt.response_schema)
        calls = [call_asked_about(request, tools) for request in recognise(value, schema)[1]]
        via = self.gate.askers.get(interrupt.id, "")
        asked = {"key": interrupt.id, "value": value, "response_schema": schema}
        return {**asked, "calls": calls, "via": via}

    async def _stream(self, graph: Any, context: Any, answers: dict[str, Any]) -> list[Interrupt]:
        if self._run.crashed and (missed := await self._missed_breakpoint(graph)):
            return [missed]
        start, options = (
            await self._start(graph, answers),
            {"context": context, "durability": "sync"},
        )
        if self._client:
            stream = self._client.follow(graph, *start, **options)
        else:
            options |= {"stream_mode": list(OWN_MODES), "output_keys": graph.output_channels}
            stream = graph.astream(*start, **options)
        raised: list[Interrupt] = []
        paused = False
        async with aclosing(stream):
            async for kind, item in stream:
                if kind == "values":
                    self._watcher.saw_state(item)
                elif kind == "messages":
                    self._watcher.saw_chunk(item[0])
                elif "__interrupt__" in item:
                    paused = True
                    raised += item["__interrupt__"]
        if paused and not raised:
            return [_breakpoint_at(await graph.aget_state(self.config))]
        return raised

    async def _start(self, graph: Any, answers: dict[str, Any]) -> tuple[Any, RunnableConfig]:
        """The input, and the config that says from which checkpoint."""
        run, request = self._run, self._request
        command = (not run.streamed and request.command) or {}
        if answers:
            return inputs.command_of(command | {"resume": answers}), self.config
        if await self._own_checkpoint():  # it had begun, so it goes on from there
            return inputs.command_of(command) if command else None, self.config
        config = self.config
        if request.checkpoint:
            config = inputs.at_checkpoint(config, request.checkpoint)
        if request.command:
            return inputs.command_of(request.command), config
        if run.follows_unfinished:
            return await input_with_answers(graph, config, self._worker, run.input), config
        return run.input, config

    async def _own_checkpoint(self) -> CheckpointTuple | None:
        latest = await self._saver.aget_tuple(self.config) if self._run.attempts > 1 else None
        return latest if latest and latest.metadata.get(RUN_MARK) == self._run.id else None

    async def _missed_breakpoint(self, graph: Any) -> Interrupt | None:
        """A crash may have come between reaching a breakpoint and telling anyone."""
        stops = graph.interrupt_before_nodes
        if not stops:
            return None
        state = await graph.aget_state(self.config)
        ours = (state.metadata or {}).get(RUN_MARK) == self._run.id
        if not ours or not any(stops == "*" or node in stops for node in state.next):
            return None
        missed = _breakpoint_at(state)
        return None if await self._worker.ask(Mode.ASYNC, "was_asked", key=missed.id) else missed


def _breakpoint_at(state: StateSnapshot) -> Interrupt:
    """A static breakpoint raises nothing, so one is made up for it."""
    kind = str(InterruptKind.BREAKPOINT)
    key = f"{kind}:{state.config['configurable']['checkpoint_id']}"
    return Interrupt({"type": kind, "next": list(state.next)}, id=key)
