"""Finds the user's words again once a summary has taken them out of an agent's state.

A summary replaces the start of the messages, and keeps their end. So wherever one of the messages
that remain was seen before, what stood ahead of it then is what the summary stands for. Keeping the
words in the state instead would add a step to the agent's graph, and show in its stream.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from gate.core.messages import SUMMARY, Message
from gate.core.modes import Mode
from gate.langchain.messages import read_message

KEPT = 1000  # turns of the model, of all conversations
PAGE = 20  # checkpoints
Said = tuple[Message, ...]


class UsersWords:
    def __init__(self) -> None:
        # By a message in which a model made calls. None if they were looked for in vain.
        self._before: dict[tuple[Any, ...], Said | None] = {}
        self._lock = threading.Lock()

    async def of(self, mode: Mode, messages: Sequence[Any], config: RunnableConfig) -> Said | None:
        """Oldest first. None if some are lost."""
        task = config.get("configurable", {})
        said = self._known(messages, task)
        turns = [_key(each, task) for each in messages if _makes_calls(each)]
        looked = any(turn in self._before for turn in turns)
        if said is None and not looked and task.get("__pregel_checkpointer"):
            said = await self._from_checkpoints(mode, list(messages), task)
        if turns:
            later = _words(messages[_ids(messages).index(turns[-1][0]) :])
            with self._lock:
                self._before[turns[-1]] = said and said[: len(said) - len(later)]
                if len(self._before) > KEPT:
                    del self._before[next(iter(self._before))]
        return said

    def _known(self, messages: Sequence[Any], task: dict[str, Any]) -> Said | None:
        if not any(map(_is_summary, messages)):
            return _words(messages)
        for place, each in enumerate(messages):
            if _makes_calls(each) and (said := self._before.get(_key(each, task))) is not None:
                return said + _words(messages[place:])
        return None

    async def _from_checkpoints(
        self, mode: Mode, messages: list[Any], task: dict[str, Any]
    ) -> Said | None:
        saver, graph = task["__pregel_checkpointer"], task["checkpoint_ns"].rpartition("|")[0]
        where = {"configurable": {"thread_id": task["thread_id"], "checkpoint_ns": graph}}
        before = {"configurable": {"checkpoint_id": task["checkpoint_map"][graph]}}

        def page() -> list[Any]:
            return list(saver.list(where, before=before, limit=PAGE))

        async def async_page() -> list[Any]:
            return [each async for each in saver.alist(where, before=before, limit=PAGE)]

        while saved := await mode.either(page, async_page):
            for each in saved:
                older = each.checkpoint["channel_values"].get("messages")
                kept = [message for message in messages if not _is_summary(message)]
                if kept and isinstance(older, list) and kept[0].id in (ids := _ids(older)):
                    messages = older[: ids.index(kept[0].id)] + kept
                    if (said := self._known(messages, task)) is not None:
                        return said
            before = saved[-1].config
        return None


def _words(messages: Sequence[Any]) -> Said:
    return tuple(each for each in map(read_message, messages) if each.role == "user")


def _ids(messages: Sequence[Any]) -> list[str | None]:
    return [getattr(each, "id", None) for each in messages]


def _makes_calls(message: Any) -> bool:
    return bool(getattr(message, "tool_calls", None) and message.id)


def _is_summary(message: Any) -> bool:
    return getattr(message, "additional_kwargs", {}).get("lc_source") == SUMMARY


def _key(turn: Any, task: dict[str, Any]) -> tuple[Any, ...]:
    return turn.id, turn.tool_calls[0]["id"], task.get("thread_id")
