"""What a message shows of a call, and whether that is enough to decide on."""

from __future__ import annotations

from functools import cached_property

from gate.core.ledger import CLEARED, Status
from nace_review.accounts.links import address
from nace_review.inbox.text import json_text
from nace_review.ledger.models import Call
from nace_review.notifications.models import SlackMessage
from nace_review.notifications.slack import blocks
from nace_review.notifications.slack.blocks import Block, paragraph, text
from nace_review.notifications.wording import LONGEST, inert, names_of

# What fits in a message that is read at a glance.
MAX_CHARACTERS, MAX_LINES = 2000, 30
_ENDINGS: dict[str, str] = {
    Status.APPROVED: "Approved by {}",
    Status.EDITED: "Edited and approved by {}",
    Status.REJECTED: "Rejected by {}",
    Status.RESPONDED: "Answered by {}",
    Status.EXPIRED: "Expired before anyone decided",
    Status.CANCELLED: "Withdrawn: its run no longer waits for it",
}


class Summary:
    """Read afresh for each post, update and press. Raises Call.DoesNotExist."""

    def __init__(self, message: SlackMessage) -> None:
        self.message = message
        from nace_review.inbox.card import Card  # slow to import, and every command loads this

        self.call = Call.objects.detailed().select_related(*Card.RELATED).get(id=message.call_id)
        self.card = Card(self.call)
        self.url = f"{address()}/calls/{self.call.id}/"

    @cached_property
    def arguments(self) -> str:
        return json_text(self.card.args) if self.card.args else ""

    @cached_property
    def obstacle(self) -> str:
        """Why only the card can decide this call, if that is so."""
        if self.card.warnings:
            return "It has a warning."
        if self.card.brief.images:
            return "It has a screenshot."
        if not self._may_show_arguments:
            return "This channel does not show arguments."
        if self.call.revision:
            return "A reviewer has edited it."
        if (
            len(self.arguments) > MAX_CHARACTERS
            or self.arguments.count("\n") >= MAX_LINES
            or len(self.call.name) > LONGEST
        ):
            return "It is too long to show here."
        return "" if self.card.offers["approve"] else "It can't be approved as it is."

    @property
    def _may_show_arguments(self) -> bool:
        """The setting speaks for where the channel posts now, and for what it covers now."""
        channel = self.message.channel
        return (
            channel.with_arguments
            and channel.conversation == self.message.conversation
            and channel.agent_id in (None, self.call.agent_id)
        )

    @property
    def has_buttons(self) -> bool:
        return self.card.pending and not self.obstacle

    @property
    def progress(self) -> str:
        call = self.call
        approvers = " and ".join(each.by for each in call.approved_by)
        if not self.card.pending:
            ending = _ENDINGS.get(call.status, call.status.capitalize())
            return ending.format((call.status in CLEARED and approvers) or call.decided_by)
        said = [
            approvers and f"Approved by {approvers}",
            "Escalated" if call.escalated_at else "",
            call.waits_for and f"Waiting for {call.waits_for}",
            call.assignee and f"With {names_of(call.assignee)}",
        ]
        return ". ".join(filter(None, said))

    def title(self) -> Block:
        verb = "wants" if self.card.pending else "asked"
        agent, tool = _cut(self.call.agent.name), _cut(self.call.name)
        return paragraph(text(agent, bold=True), text(f" {verb} to call "), text(tool, code=True))

    def content(self) -> dict[str, object]:
        """`text` is for the notification on a phone, where Slack does parse it."""
        about = f"{inert(self.call.agent.name)}: {inert(self.call.name)}"
        return {
            "text": f"{about}. {inert(self.progress or 'Waiting for review')}.",
            "blocks": self._blocks(),
        }

    def _blocks(self) -> list[Block]:
        made = [self.title()]
        if self.arguments and not self.obstacle:
            made.append(blocks.code(self.arguments))
        if self.has_buttons:
            lines = [f"Held because {self.card.because}", *self.card.notes]
            made.append(paragraph(text("\n".join(_cut(line, 500) for line in lines))))
        if self.progress:
            made.append(paragraph(text(f"{self.progress}.", bold=True)))
        if self.has_buttons:
            made.append(self._buttons())
        elif self.card.pending:
            made.append(paragraph(text(f"{self.obstacle} Decide on its card.")))
        return [*made, blocks.footer(self.url, self.call.deadline if self.card.pending else None)]

    def _buttons(self) -> Block:
        value, obvious = str(self.message.id), self.card.unremarkable
        approve = blocks.button("approve", "Approve", value, "primary" if obvious else None)
        reject = blocks.button("reject", "Reject…", value, "danger")
        return {"type": "actions", "elements": [approve, reject]}


def _cut(words: str, longest: int = LONGEST) -> str:
    return words if len(words) <= longest else f"{words[:longest]}…"
