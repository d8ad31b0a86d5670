"""Decides how a held call waits: by pausing its graph, or in place with its code still running.

A pause frees the run's memory, but its step then starts over from the checkpoint. So a call pauses
only where that repeats none of the agent's code and brings back the very same state.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from gate.core.modes import Mode
from gate.errors import Halted
from gate.langchain.gate import Gate
from gate.langchain.suspending import can_suspend, wait_for
from gate.langchain.tool_call import ToolCall
from gate.process.connection import WorkerChannel

SIBLINGS = 1.0  # seconds that a held call gives the run's other work to end or to wait too
_WOULD_STALL = (
    "It needs a person, and can't wait here without stopping other runs. "
    "In async code, call the tool with `await tool.ainvoke(...)`."
)
_NOT_OWN_STATE = ("messages", "__pregel_tasks")  # a difference there tells a reviewer nothing


class WaitPlanner:
    """`alive` names what the run has that no checkpoint holds.

    `changed_by_saving` gives the channels of these graphs that would not come back the same.
    """

    gate: Gate

    def __init__(
        self,
        worker: WorkerChannel,
        alive: Callable[[], list[str]],
        changed_by_saving: Callable[[set[str]], set[str]],
    ) -> None:
        self.alive = alive
        self._worker, self._changed_by_saving = worker, changed_by_saving
        self._loop = asyncio.get_running_loop()
        self._staying: set[str] = set()
        self._reporter: asyncio.Task[None] | None = None

    async def wait(self, mode: Mode, entry_id: str) -> Any:
        """The entry's fields once it is decided. None if the call is to pause its graph."""
        work = self.gate.activity.waiting[entry_id]
        if mode.stalls_a_loop and can_suspend():
            return wait_for(self.wait(Mode.ASYNC, entry_id))
        if mode.stalls_a_loop:
            return await self._worker.ask(mode, "block", id=entry_id, reason=_WOULD_STALL)
        try:
            await self._until_idle(mode)
            changed = self._changed_by_saving(self._namespaces())
            # Other work may yet wait in place, and a call that had paused would then wait for it.
            beside_others = bool(self._staying) or not self.gate.activity.idle
            stays = not self.gate.held and (beside_others or self._must_stay(changed))
            if work.can_pause and (work.given_up.done() or not stays):
                return None
            inexact = (
                f"the exact value of {n}" for n in sorted(changed) if n not in _NOT_OWN_STATE
            )
            return await self._stay(mode, entry_id, work, [*self.alive(), *inexact])
        except asyncio.CancelledError:  # its caller gave up, as on a timeout
            if work.give_up():
                return None
            self._give_up(entry_id, work)
            raise

    def _give_up(self, entry_id: str, work: ToolCall) -> None:
        """A run that was stopped keeps its cards, since another worker may go on with it."""
        if not self.gate.closed:
            self._worker.tell("give_up", id=entry_id, withdraw=not work.can_pause)

    def _must_stay(self, changed: set[str]) -> bool:
        """All of a run's calls wait in the same way, or a decision could go unheard."""
        calls = list(self.gate.activity.waiting.values())
        repeats_code = not all(each.can_pause and each.place.replays_nothing for each in calls)
        return bool(changed or repeats_code)

    async def _stay(self, mode: Mode, entry_id: str, work: ToolCall, alive: list[str]) -> Any:
        how: Any = {"id": entry_id, "alive": alive, "can_pause": work.can_pause}
        how["around"] = work.place.attempts
        reply = self._worker.connection.request(self._worker.channel, "wait", how)
        work.given_up.add_done_callback(lambda _: self._give_up(entry_id, work))
        self._staying.add(entry_id)
        self._report_soon()
        try:
            return await mode.result(reply)
        finally:
            self._staying.discard(entry_id)
            self._report_soon()

    def _namespaces(self) -> set[str]:
        tasks = (
            task for work in list(self.gate.activity.waiting.values()) for task in work.place.tasks
        )
        return {task.config["configurable"]["checkpoint_ns"].rpartition("|")[0] for task in tasks}

    async def _until_idle(self, mode: Mode) -> None:
        deadline = time.monotonic() + SIBLINGS
        await mode.until(
            lambda: self.gate.activity.idle or self.gate.held or time.monotonic() > deadline
        )

    def _report_soon(self) -> None:
        def begin() -> None:
            if self._reporter:
                self._reporter.cancel()
            self._reporter = self._loop.create_task(self._report()) if self._staying else None

        self._loop.call_soon_threadsafe(begin)

    async def _report(self) -> None:
        """The run shows as waiting only when nothing else in it goes on."""
        deadline = time.monotonic() + SIBLINGS
        await Mode.ASYNC.until(lambda: self.gate.activity.idle or time.monotonic() > deadline)
        try:
            await self._worker.ask(Mode.ASYNC, "show_waiting", ids=list(self._staying))
        except Halted:
            return  # the calls themselves hear of it
        activity = self.gate.activity
        await Mode.ASYNC.until(lambda: activity.idle)
        if not self._must_stay(self._changed_by_saving(self._namespaces())):
            for work in list(activity.waiting.values()):  # they stayed only for that other work
                work.give_up()
