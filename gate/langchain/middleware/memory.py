"""Keeps a call's ruling in the checkpoint, beside the answer that a person gives to it.

LangGraph saves a task's answers in a list, and `interrupt()` replays them in order. A ruling
takes one place in that list. So it is saved in the same write as its pause, and, unlike the
result of an `@task`, it never shows up in the agent's stream.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.runnables import RunnableConfig

from gate.core.modes import Mode

MARK = "nace_gate"
_NO_TASK = "00000000-0000-0000-0000-000000000000"  # holds an answer that names no interrupt


def is_record(value: Any) -> bool:
    return isinstance(value, dict) and MARK in value


class Memory:
    def __init__(self, config: RunnableConfig) -> None:
        self._task = config.get("configurable", {})
        self._pad: Any = self._task.get("__pregel_scratchpad")

    @property
    def can_pause(self) -> bool:
        return self._pad is not None and self._task.get("__pregel_checkpointer") is not None

    def records(self) -> list[dict[str, Any]]:
        return list(filter(is_record, self._pad.resume)) if self.can_pause else []

    async def recall(self, mode: Mode, make: Callable[[], Awaitable[dict[str, Any]]]) -> Any:
        """What an earlier pass saved at this point of the task, or else what `make` gives."""
        if not self.can_pause:
            return await make()
        place = self._pad.interrupt_counter()
        if place >= len(self._pad.resume):
            self._pad.resume.append(record := await make())
            if record["action"] == "ask" and self._pad.get_null_resume(True) is not None:
                await self._drop_waiting_answer(mode)
        self._task["__pregel_send"]([("__resume__", self._pad.resume[: place + 1])])
        return self._pad.resume[place]

    async def _drop_waiting_answer(self, mode: Mode) -> None:
        """It was given before this question was asked, and LangGraph would offer it again."""
        saver = self._task["__pregel_checkpointer"]
        root = {"checkpoint_ns": "", "checkpoint_id": self._task["checkpoint_map"][""]}
        config = {"configurable": {"thread_id": self._task["thread_id"], **root}}
        writes = [("__resume__", None)]
        await mode.either(saver.put_writes, saver.aput_writes, config, writes, _NO_TASK)
