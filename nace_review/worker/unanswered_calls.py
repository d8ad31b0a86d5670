"""What to tell a model of the tool calls that an earlier run on its thread left open."""

from __future__ import annotations

from typing import Any

from gate.core.ledger import Execution
from nace_review.ledger.models import Call
from nace_review.runs.models import RunStatus


def answers(
    thread_id: str, open_calls: dict[Any, str], answered: list[str]
) -> list[dict[str, Any]]:
    """The fields of a tool message for each name of a tool, by the id of its call.

    A call that the input has `answered` gets one only if it came to the ledger.
    """
    # A model may reuse ids, so calls of runs that ended well are left out.
    rows = Call.objects.detailed().filter(run__thread_id=thread_id, tool_call_id__in=open_calls)
    rows = rows.exclude(run__status=RunStatus.SUCCEEDED).order_by("id")
    lines = {row.tool_call_id: row for row in rows if row.name == open_calls.get(row.tool_call_id)}
    return [
        _answer(call_id, name, lines.get(call_id))
        for call_id, name in open_calls.items()
        if call_id in lines or call_id not in answered
    ]


def _answer(call_id: str, name: str, row: Call | None) -> dict[str, Any]:
    text, ran = "This call did not run, because its run was stopped.", False
    if row and row.result:
        text, ran = row.result["text"], row.execution == Execution.SUCCEEDED
    elif row and (row.execution != Execution.NOT_RUN or row.basis == "unknown_outcome"):
        text = "This call was cut off when its run was stopped, and may have taken effect."
    status = "success" if ran else "error"
    return {"content": text, "name": name, "tool_call_id": call_id, "status": status}
