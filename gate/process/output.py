"""A run's output: its last state as JSON, less the messages that the worker has stored before."""

from __future__ import annotations

import hashlib
from typing import Any

from gate.core.media import scrub_media
from gate.core.modes import Mode
from gate.core.values import plain
from gate.errors import Unstorable
from gate.process.client.encoding import encode
from gate.process.connection import WorkerChannel
from gate.process.messages import StateWatcher

WHOLE_UP_TO = 8  # messages. An output as short as this is read back with no further query.


async def output_of(watcher: StateWatcher, worker: WorkerChannel) -> dict[str, Any]:
    """Messages keep a placeholder for media, which is stored apart."""
    state, messages, key = watcher.state, watcher.messages, None
    try:
        if len(messages) > WHOLE_UP_TO:
            keys = _keys(messages)
            stored = await worker.ask(Mode.ASYNC, "find_output", keys=" ".join(reversed(keys)))
            new = messages[keys.index(stored) + 1 :] if stored else messages
            state, key = {**state, "messages": new}, keys[-1]
        # Arguments at the limit of nesting have run, and sit further down in a message.
        output = plain(state, depth=-10)
    except Unstorable as error:
        raise worker.cannot_store(error) from error
    if messages:
        output["messages"] = scrub_media(output["messages"])
    return {"output": output, "output_key": key}


def _keys(messages: list[Any]) -> list[str]:
    """For each message, a hash of the conversation up to it."""
    running, keys = hashlib.sha256(), []
    for message in messages:
        running.update(encode([message, getattr(message, "__pydantic_extra__", None)]))
        keys.append(running.hexdigest()[:24])
    return keys
