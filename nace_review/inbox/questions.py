"""Interrupts that are not about tool calls: what they ask, and the form that answers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from gate.core.interrupts import InterruptKind, inbox_types
from gate.core.messages import Message
from gate.core.values import as_list, clip
from gate.evidence.findings import path_text
from gate.masking.masker import Masker
from gate.schemas.faults import from_lines
from nace_review.agents.inputs import read_input
from nace_review.agents.models import AgentKind
from nace_review.inbox.diff import ABSENT
from nace_review.inbox.schema_fields import Slot
from nace_review.inbox.schema_form import SchemaForm
from nace_review.ledger import masking
from nace_review.runs.models import Interrupt

_PROMPT_KEYS = ("question", "prompt", "message", "description")
RECENT_MESSAGES = 4


class QuestionCard:
    """An interrupt, ready to show. It is masked in place."""

    def __init__(self, interrupt: Interrupt) -> None:
        self.interrupt, self.run_id = interrupt, interrupt.run_id
        self._masker: Masker = masking.thread_masker(interrupt.run.thread_id)
        masking.conceal_interrupt(interrupt, self._masker)
        self.prompt = prompt_of(interrupt.kind, interrupt.value)
        run, policy = interrupt.run, interrupt.agent.live_policy
        given = read_input(run.input, policy.user_input, run.said)
        words = [message.text for message in given if message.role == "user"]
        self.request = self._masker.text(words[-1] if words else "")

    @property
    def routing(self) -> bool:
        """A front desk asks only who takes a request."""
        return self.interrupt.agent.kind == AgentKind.FRONT_DESK and bool(self.interrupt.value)

    @property
    def details(self) -> Any:
        """What the value holds besides its prompt."""
        value = self.interrupt.value
        if (
            self.interrupt.kind == InterruptKind.INBOX
            and len(requests := as_list(value or [])) == 1
        ):
            asked = requests[0]["action_request"]  # Its `config` is what the buttons offer.
            return {asked["action"]: asked["args"]} if asked["args"] else asked["action"]
        if isinstance(value, dict):
            shown = {key for key in _PROMPT_KEYS if value.get(key) == self.prompt}
            return {key: item for key, item in value.items() if key not in shown} or None
        return None if value == self.prompt else value

    @cached_property
    def conversation(self) -> list[Message]:
        """How the run got here, if more happened than the request."""
        lines = self.interrupt.run.transcript.order_by("-id")
        if answered := self.interrupt.answered_at:
            lines = lines.filter(created_at__lte=answered)
        latest = list(lines.values_list("message", flat=True)[:RECENT_MESSAGES])[::-1]
        if all(message["role"] == "user" for message in latest):
            return []
        return [Message.from_json(masking.masked_message(m, self._masker)) for m in latest]

    @property
    def earlier_messages(self) -> bool:
        return len(self.conversation) == RECENT_MESSAGES


def prompt_of(kind: str, value: Any) -> str:
    """The words of the question, where the value has any."""
    if kind == InterruptKind.BREAKPOINT:
        steps = ", ".join((value or {}).get("next", ()))
        return f"Next step: {steps}" if steps else "No step is left."
    if kind == InterruptKind.ELICITATION and value:
        return "\n".join(str(request.get("message", "")) for request in value["requests"])
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        value = next((value[key] for key in _PROMPT_KEYS if key in value), None)
    return value if isinstance(value, str) else ""


def takes_text(interrupt: Interrupt) -> bool:
    return not interrupt.response_schema or takes_all(interrupt, "response")


def takes_all(interrupt: Interrupt, kind: str) -> bool:
    """Whether each of Agent Inbox's requests takes that type of answer."""
    return interrupt.kind == InterruptKind.INBOX and all(
        kind in t for t in inbox_types(interrupt.value)
    )


def to_all(interrupt: Interrupt, kind: str, args: str | None = None) -> list[dict[str, Any]]:
    return [{"type": kind, "args": args} for _ in inbox_types(interrupt.value)]


def answer_form(
    interrupt: Interrupt,
    draft: Any = ABSENT,
    *,
    raw: bool = False,
    data: Mapping[str, Any] | None = None,
) -> SchemaForm:
    """It reads what was typed. Checking that is for the action that takes the answer."""
    schema = {"type": "string"} if takes_text(interrupt) else interrupt.response_schema
    faults = None
    if draft is ABSENT and data is None and interrupt.error:
        draft = ABSENT if interrupt.answer is None else interrupt.answer
        faults = from_lines(interrupt.error)
    return SchemaForm(
        schema,
        draft,
        data=data,
        raw=raw,
        label="Your answer",
        caption=partial(_caption, interrupt),
        check=lambda _: None,
        resizable=True,
        faults=faults,
    )


def _caption(interrupt: Interrupt, slot: Slot) -> str:
    """A person has not read the schema, so its titles say more than its keys."""
    path = slot.path
    if interrupt.kind == InterruptKind.ELICITATION and len(path) > 2:
        if path[2] == "action":
            return f"Reply to “{clip(_reply_schema(interrupt, path[1]).get('title', ''), 80)}”"
        path = path[3:]
    title = slot.schema.get("title")
    return title if len(path) == 1 and isinstance(title, str) else path_text(path)


def _reply_schema(interrupt: Interrupt, key: str | int) -> Any:
    schema: Any = interrupt.response_schema
    return schema["properties"]["responses"]["properties"].get(key, {})


def _replies(answer: Any) -> list[tuple[str, dict[str, Any]]]:
    """A draft that was typed as JSON may have any shape."""
    replies = answer.get("responses") if isinstance(answer, dict) else None
    found = replies.items() if isinstance(replies, dict) else ()
    return [(key, reply) for key, reply in found if isinstance(reply, dict)]


def answer_of(interrupt: Interrupt, form: SchemaForm) -> Any:
    """What the graph gets. Agent Inbox wants text wrapped, once for each of its requests."""
    if interrupt.kind == InterruptKind.INBOX and isinstance(form.value, str):
        return to_all(interrupt, "response", form.value)
    if interrupt.kind == InterruptKind.ELICITATION and not form.raw:
        for key, reply in _replies(form.value):
            if reply.get("action") != "accept":
                reply.pop("content", None)  # what was typed before a change of mind is not sent
            elif "content" in _reply_schema(interrupt, key).get("properties", ()):
                reply.setdefault("content", {})  # so that each missing field is named
    return form.value
