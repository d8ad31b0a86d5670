"""The latest results of direct calls, for the judge to read. The server traces against them all."""

from __future__ import annotations

import os
import threading
from collections import deque
from dataclasses import replace

from gate.core.messages import Message
from gate.core.values import clip

# As in hook.mjs. At twelve bytes for an escaped character, they still fit a request.
MAX_OUTPUTS = 20
MAX_CHARACTERS = 4_000_000
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class RecentOutputs(deque[Message]):
    """A process may live for months, so the oldest make room."""

    def __init__(self) -> None:
        super().__init__(maxlen=MAX_OUTPUTS)

    def append(self, output: Message) -> None:
        if output.tool_call_id:  # it is in the conversation
            return
        with _lock:  # or two threads could each make room, and drop the newest
            super().append(replace(output, text=clip(output.text, MAX_CHARACTERS // 2)))
            while sum(len(each.text) for each in self) > MAX_CHARACTERS:
                self.popleft()
