"""A proposed change is the agent's own form, posted again in an operator's name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.utils.datastructures import MultiValueDict

from nace_review.accounts.actor import Actor
from nace_review.agents.actions.proposals import close_proposal
from nace_review.agents.admin.editor import Editor
from nace_review.agents.models import Agent, ProposedChange
from nace_review.errors import Conflict


class Proposal:
    def __init__(self, row: ProposedChange, actor: Actor) -> None:
        self.row, self.actor = row, actor
        self.editor = Editor(row.agent, actor, MultiValueDict(row.posted))

    def changes(self) -> Iterator[tuple[str, str, str]]:
        """Each field's label, its value now, and the proposed one."""
        for field in self.editor.changed_fields():
            server = field.form.prefix and f"Server {self.editor.servers.index(field.form) + 1}: "
            label = f"{server or ''}{field.label}"
            yield label, _words(field, field.initial), _words(field, field.data)
        for tool in self.row.agent.tools.all():
            if f"confirm-{tool.pk}" in self.row.posted:
                yield f"The tool {tool.name}", "Not confirmed", "Confirmed"

    @transaction.atomic
    def accept(self) -> Agent:
        close_proposal(self.row, accepted=True, acting_user=self.actor)
        if saved := self.editor.save():
            return saved
        raise Conflict("The proposal no longer fits this agent. Its author can make it again.")


def _words(field: Any, value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if hasattr(field.field, "queryset"):
        chosen = field.field.queryset.filter(pk__in=field.field.prepare_value(value or []))
        return ", ".join(map(str, chosen))
    return str(value or "")
