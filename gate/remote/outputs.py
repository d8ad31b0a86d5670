"""What a process remembers of its direct calls' results, which go to the server with each call."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from gate.messages import Message
from gate.values import clip

# As in hook.mjs. At twelve bytes for an escaped character, they still fit a request.
MAX_OUTPUTS = 200
MAX_CHARACTERS = 4_000_000


class RecentOutputs(deque[Message]):
    """A process may live for months, so the oldest make room."""

    def __init__(self) -> None:
        super().__init__(maxlen=MAX_OUTPUTS)

    def append(self, output: Message) -> None:
        super().append(replace(output, text=clip(output.text, MAX_CHARACTERS // 2)))
        # A copy, since another thread may append meanwhile.
        while sum(len(each.text) for each in tuple(self)) > MAX_CHARACTERS:
            self.popleft()
