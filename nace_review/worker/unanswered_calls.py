"""Makes a thread usable again after a run on it was cancelled or failed."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from gate.core.ledger import Execution
from gate.core.modes import Mode
from nace_review.ledger.models import Call
from nace_review.runs.models import RunStatus
from nace_review.runs.writer import Writer

RUN_MARK = "nace_run"  # in a checkpoint's metadata


async def input_with_answers(graph: Any, config: RunnableConfig, writer: Writer, given: Any) -> Any:
    """The input, after an answer to each tool call left open. Providers refuse a thread without."""
    latest = await graph.checkpointer.aget_tuple(config)
    if latest is None or not isinstance(given, dict) or "messages" not in given:
        return given
    # By its id, the checkpoint comes without the writes of its unfinished step, as the run will.
    values = (await graph.aget_state(latest.config)).values
    messages = values.get("messages", ()) if isinstance(values, dict) else ()
    answers, sent = await missing_answers(Mode.ASYNC, writer, messages), given["messages"]
    if not answers:
        return given
    return {**given, "messages": [*answers, *(sent if isinstance(sent, list) else [sent])]}


async def answer_in_subgraph(mode: Mode, writer: Writer, saved: CheckpointTuple) -> None:
    """One compiled with `checkpointer=True` keeps a conversation of its own from run to run."""
    messages = saved.checkpoint["channel_values"].get("messages")
    if isinstance(messages, list) and saved.metadata.get(RUN_MARK) != str(writer.lease.run.id):
        messages += await missing_answers(mode, writer, messages)


async def missing_answers(mode: Mode, writer: Writer, messages: Any) -> list[ToolMessage]:
    open_calls: dict[Any, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            open_calls = {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            open_calls.pop(message.tool_call_id, None)
    if not open_calls:
        return []
    return await writer.do(mode, _answers, writer.lease.run.thread_id, open_calls)


def _answers(thread_id: str, open_calls: dict[Any, str]) -> list[ToolMessage]:
    # A model may reuse ids, so calls of runs that ended well are left out.
    rows = Call.objects.detailed().filter(run__thread_id=thread_id, tool_call_id__in=open_calls)
    rows = rows.exclude(run__status=RunStatus.SUCCEEDED).order_by("id")
    lines = {row.tool_call_id: row for row in rows if row.name == open_calls.get(row.tool_call_id)}
    return [_answer(call_id, name, lines.get(call_id)) for call_id, name in open_calls.items()]


def _answer(call_id: str, name: str, row: Call | None) -> ToolMessage:
    text, ran = "This call did not run, because its run was stopped.", False
    if row and row.result:
        text, ran = row.result["text"], row.execution == Execution.SUCCEEDED
    elif row and (row.execution != Execution.NOT_RUN or row.basis == "unknown_outcome"):
        text = "This call was cut off when its run was stopped, and may have taken effect."
    return ToolMessage(text, name=name, tool_call_id=call_id, status="success" if ran else "error")
