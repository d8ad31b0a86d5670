"""What led up to a call. It is read only as far as someone looks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from gate.core.messages import CONTEXT, SUMMARY, Message, with_tool_names


class Scene(Sequence[Message]):
    """The whole conversation, in which only what a person sent has the role "user".

    `read` makes a `Message` of an item of `history`. `said` is what was sent, oldest first: a
    person's words, as strings or "user" messages, and data, as "input" messages. Without it, every
    human message in `history` is taken for a person's. `outputs` are results of tools, which
    `history` may have lost or never held. `look_up` gives more of them, each with an id.
    """

    def __init__(
        self,
        history: Sequence[Any],
        said: Sequence[str | Message] | None = None,
        outputs: Sequence[Message] = (),
        read: Callable[[Any], Message] = lambda message: message,
        look_up: Callable[[], Sequence[Message]] = tuple,
    ) -> None:
        self._read = read
        self.history = history
        self._outputs, self._look_up = outputs, look_up
        self._gathered: list[Message] | None = None
        self.words_lost = False  # a summary took the place of the only record of them
        if said is None:
            messages = [self._read(item) for item in history]
            said = [message for message in messages if message.role == "user"]
            self.words_lost = any(m.role == "delegate" and m.name == SUMMARY for m in messages)
        whole = (Message("user", each) if isinstance(each, str) else each for each in said)
        sent = [part for message in whole for part in message.split()]
        self.said = [message.text for message in sent if message.role == "user"]
        self._data = [message for message in sent if message.role == "input"]

    @property
    def inputs(self) -> list[Message]:
        """The data that was sent to the thread, as far as it may be shown."""
        return [message for message in self._data if message.name != CONTEXT]

    @property
    def original_request(self) -> str:
        return self.said[0] if self.said else ""

    @property
    def latest_request(self) -> str:
        return self.said[-1] if self.said else ""

    def recent(self, count: int) -> list[Message]:
        direct = (output for output in reversed(self._outputs) if not output.tool_call_id)
        newest = list(islice(direct, count))
        return self._attributed([*self.history[-count:], *reversed(newest)][-count:])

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
        for item in reversed(self.history):
            content = getattr(item, "content", None)
            if type(content) is not str or content.startswith("data:"):
                yield from reversed(self._read(item).images)

    def _attributed(self, items: Sequence[Any]) -> list[Message]:
        said, data = set(self.said), {message.text: message for message in self.inputs}

        def attribute(message: Message) -> Message:
            if message.role == "user" and message.text in said:
                return message
            if message.role in ("user", "system") and message.text in data:
                return replace(message, role="input", name=data[message.text].name)
            return replace(message, role="delegate") if message.role == "user" else message

        messages = with_tool_names(map(self._read, items))
        return [attribute(part) for message in messages for part in message.split()]

    @property
    def _whole(self) -> list[Message]:
        # Python 3.11's cached_property would hold one lock for all scenes while `look_up` waits.
        if self._gathered is None:
            self._gathered = self._gather()
        return self._gathered

    def _gather(self) -> list[Message]:
        shown = self._attributed(self.history)
        # By text, since an id may be used again, and a message may be cleared and keep its id.
        present = {(message.role, message.text) for message in shown}
        earlier = [
            *(Message("user", text) for text in self.said),
            *self._data,
            *self._look_up(),
            *(output for output in self._outputs if output.tool_call_id),
        ]
        return [
            *(message for message in earlier if (message.role, message.text) not in present),
            *shown,
            *(output for output in self._outputs if not output.tool_call_id),
        ]
