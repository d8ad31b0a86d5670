"""Interrupts that are not about tool calls: what they ask, and the form that answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gate.interrupts import Kind
from nace_review.inbox.diff import ABSENT
from nace_review.inbox.schema_form import SchemaForm
from nace_review.runs.models import Interrupt

_PROMPT_KEYS = ("question", "prompt", "message", "description")


def prompt_of(kind: str, value: Any) -> str:
    """The words of the question, where the value has any."""
    if kind == Kind.BREAKPOINT:
        return "The graph stopped at a breakpoint."
    if kind == Kind.ELICITATION and value:
        return "\n".join(str(request.get("message", "")) for request in value["requests"])
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        value = next((value[key] for key in _PROMPT_KEYS if key in value), None)
    return value if isinstance(value, str) else ""


def takes_text(interrupt: Interrupt) -> bool:
    return not interrupt.response_schema or interrupt.kind == Kind.INBOX


def answer_form(
    interrupt: Interrupt,
    draft: Any = ABSENT,
    *,
    raw: bool = False,
    data: Mapping[str, Any] | None = None,
) -> SchemaForm:
    """It reads what was typed. Checking that is for the action that takes the answer."""
    schema = {"type": "string"} if takes_text(interrupt) else interrupt.response_schema
    return SchemaForm(schema, draft, data=data, raw=raw, label="Your answer", check=lambda _: None)


def answer_of(interrupt: Interrupt, form: SchemaForm) -> Any:
    """What the graph gets. Agent Inbox wants text wrapped, once for each of its requests."""
    if interrupt.kind == Kind.INBOX and isinstance(form.value, str):
        count = len(interrupt.value) if isinstance(interrupt.value, list) else 1
        return [{"type": "response", "args": form.value}] * count
    return form.value
