"""What led up to a call. It is read only as far as someone looks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from gate.messages import Message, read_message, read_messages

# By a message's identity: the message, so that the identity lasts, its content, and its reading.
Memo = dict[int, tuple[Any, Any, Message]]


class Scene(Sequence[Message]):
    """The whole conversation, in which only what a person sent has the role "user".

    `history` holds messages in any form. `said` is what people sent to the thread, oldest first;
    without it, every human message in `history` is taken for a person's. `outputs` are results of
    tools that `history` may not show, because they were called directly or summarised away.
    Scenes that share a `memo` read each message only once between them.
    """

    def __init__(
        self,
        history: Sequence[Any],
        said: Sequence[str] | None = None,
        outputs: Sequence[Message] = (),
        memo: Memo | None = None,
    ) -> None:
        self._memo = {} if memo is None else memo
        if len(self._memo) > 2 * len(history) + 1000:  # mostly of conversations that are over
            self._memo.clear()
        self._history = history
        self._outputs = outputs
        if said is None:
            said = [message.text for message in read_messages(history) if message.role == "user"]
        self.said = said

    @property
    def original_request(self) -> str:
        return self.said[0] if self.said else ""

    @property
    def latest_request(self) -> str:
        return self.said[-1] if self.said else ""

    def recent(self, count: int) -> list[Message]:
        direct = (output for output in reversed(self._outputs) if not output.tool_call_id)
        newest = list(islice(direct, count))
        return self._attributed([*self._history[-count:], *reversed(newest)][-count:])

    def screenshots(self, count: int) -> list[str]:
        """The newest images, oldest first."""
        return list(islice(self._images_newest_first(), count))[::-1]

    def __len__(self) -> int:
        return len(self._whole)

    def __getitem__(self, index: Any) -> Any:
        return self._whole[index]

    def __iter__(self) -> Iterator[Message]:
        return iter(self._whole)

    def _images_newest_first(self) -> Iterator[str]:
        for output in reversed(self._outputs):
            if output.images and not output.tool_call_id:
                yield from reversed(output.images)
        for item in reversed(self._history):
            content = getattr(item, "content", None)
            if type(content) is not str or content.startswith("data:"):
                yield from reversed(self._read(item).images)

    def _read(self, item: Any) -> Message:
        content, known = getattr(item, "content", None), self._memo.get(id(item))
        if known is None or known[1] is not content:
            known = (item, content, read_message(item))
            if content is not None:  # else a change to it could not be told
                self._memo[id(item)] = known
        return known[2]

    def _attributed(self, items: Sequence[Any]) -> list[Message]:
        said = set(self.said)
        return [
            replace(m, role="delegate") if m.role == "user" and m.text not in said else m
            for m in read_messages(map(self._read, items))
        ]

    @cached_property
    def _whole(self) -> list[Message]:
        shown = self._attributed(self._history)
        asked = {message.text for message in shown if message.role == "user"}
        answered = {message.tool_call_id for message in shown if message.tool_call_id}
        return [
            *(Message("user", text) for text in self.said if text not in asked),
            *(o for o in self._outputs if o.tool_call_id and o.tool_call_id not in answered),
            *shown,
            *(output for output in self._outputs if not output.tool_call_id),
        ]
