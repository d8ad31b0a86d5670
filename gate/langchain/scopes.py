"""Gives a tool's body its own inner graphs and questions, apart from the rest of its graph task.

LangGraph numbers these in the order in which a task gets to them. On a replay, tools that run side
by side come in another order, and a tool that has finished does not come at all. One would then
get another's answer, or resume another's subagent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from langchain_core.runnables import ensure_config

from gate.core.values import digest
from gate.langchain.graphs import Interrupt

PAD, SEND = "__pregel_scratchpad", "__pregel_send"


class InterruptScope:
    """`earlier` are the answers that the call had when it last paused."""

    def __init__(self, key: str, task: Any, earlier: Sequence[Any]) -> None:
        self.pad = task.config["configurable"][PAD]
        self.earlier, self.answers = list(earlier), list(earlier)
        self._key = key
        self._asked = 0
        self._counters: defaultdict[str, count[int]] = defaultdict(self._counter)
        sent = task.config["configurable"].get("__pregel_resume_map") or {}
        if self._next_id in sent:
            self.answers.append(sent[self._next_id])

    def number(self, counter: str) -> int:
        return next(self._counters[counter])

    def configured(self, config: Any) -> Any:
        """The config in which the body's `interrupt()` finds its own answers, and no others."""
        config = ensure_config(config)
        settings = config["configurable"]
        if PAD not in settings:  # a config of the caller's own
            return config
        send: Callable[[Any], None] = settings[SEND]
        own = {
            PAD: replace(self.pad, resume=self.answers, interrupt_counter=self._ask),
            SEND: lambda writes: send([write for write in writes if write[0] != "__resume__"]),
        }
        return {**config, "configurable": settings | own}

    def claimed(self, interrupts: Sequence[Interrupt]) -> Sequence[Interrupt]:
        """What the body raised, with its own question under an id of its own."""
        if self._asked <= len(self.answers) or len(interrupts) != 1:
            return interrupts
        (asked,) = interrupts
        return [Interrupt(asked.value, id=self._next_id, response_schema=asked.response_schema)]

    @property
    def _next_id(self) -> str:
        return digest(self._key, "question", len(self.answers))

    def _counter(self) -> count[int]:
        return count((int(self._key[:10], 16) + 1) * 10**5)

    def _ask(self) -> int:
        self._asked += 1
        return self._asked - 1
