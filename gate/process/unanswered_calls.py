"""Makes a thread usable again after a run on it was cancelled or failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from gate.core.modes import Mode
from gate.process.connection import WorkerChannel


async def input_with_answers(
    graph: Any, config: RunnableConfig, worker: WorkerChannel, given: Any
) -> Any:
    """The input, after an answer to each tool call left open. Providers refuse a thread without."""
    latest = await graph.checkpointer.aget_tuple(config)
    if latest is None or not isinstance(given, dict) or "messages" not in given:
        return given
    # By its id, the checkpoint comes without the writes of its unfinished step, as the run will.
    values = (await graph.aget_state(latest.config)).values
    messages = values.get("messages", ()) if isinstance(values, dict) else ()
    sent = given["messages"] if isinstance(given["messages"], list) else [given["messages"]]
    # A chat front end answers open calls itself. Where the ledger knows better, its answer stands.
    ids = [each.get("tool_call_id") if isinstance(each, dict) else None for each in sent]
    answers = await _missing_answers(
        Mode.ASYNC, worker, messages, list(map(str, filter(None, ids)))
    )
    if not answers:
        return given
    answered = [each.tool_call_id for each in answers]
    rest = (each for each, call_id in zip(sent, ids, strict=True) if call_id not in answered)
    return {**given, "messages": [*answers, *rest]}


async def answer_in_subgraph(mode: Mode, worker: WorkerChannel, saved: CheckpointTuple) -> None:
    """One compiled with `checkpointer=True` keeps a conversation of its own from run to run."""
    messages = saved.checkpoint["channel_values"].get("messages")
    if isinstance(messages, list):
        messages += await _missing_answers(mode, worker, messages)


async def _missing_answers(
    mode: Mode, worker: WorkerChannel, messages: Any, answered: Sequence[str] = ()
) -> list[ToolMessage]:
    open_calls: dict[Any, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            open_calls = {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            open_calls.pop(message.tool_call_id, None)
    if not open_calls:
        return []
    answers = await worker.ask(
        mode, "answer_open_calls", calls=list(open_calls.items()), answered=answered
    )
    return [ToolMessage(**answer) for answer in answers]
