"""What colleagues have to do with a card: approvals, notes, who has it, and its model turn."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from gate.core.quorum import Approval
from nace_review.accounts.actor import Actor
from nace_review.ledger import notes, overrules, quorums
from nace_review.ledger.masking import conceal
from nace_review.ledger.models import Call, Decision, Grant
from nace_review.runs import access
from nace_review.runs.models import Interrupt

TURN_SHOWN = 20


def holder_of(assignee: dict[str, Any] | None) -> str:
    return (assignee or {}).get("user") or ", ".join((assignee or {}).get("groups", ()))


class Team:
    """As one person sees it. It says which buttons to offer; the actions check again."""

    def __init__(self, held: Call | Interrupt, actor: Actor) -> None:
        self.held, self._actor = held, actor
        self.kind = "calls" if isinstance(held, Call) else "interrupts"
        self.reviews = held.agent_id in access.reviewed_agents(actor)
        self.inside = self.reviews or actor.is_operator
        self.own = access.needs_another(actor, held.run.starter_id, held.agent.forbid_self_approval)
        self.holder = holder_of(held.assignee)
        self.mine = held.assignee == {"user": actor.name}
        self.taken = "user" in (held.assignee or {}) and not self.mine

    def _may(self, kind: str) -> bool:
        by_rules = isinstance(self.held, Interrupt) or quorums.may(self._actor, kind, self.held)
        return self.reviews and not self.own and by_rules

    @property
    def may_approve(self) -> bool:
        return self._may("approve")

    @property
    def may_edit(self) -> bool:
        return self._may("edit")


class CallTeam(Team):
    held: Call

    @property
    def approved(self) -> bool:
        return any(map(quorums.approval_by(self._actor, self.held).same_person, self.approvals))

    @cached_property
    def approvals(self) -> list[Approval]:
        return self.held.approved_by

    @cached_property
    def editor(self) -> str:
        """Of an edit that waits for more approvals."""
        waits = self.held.status == "pending" and self.held.edited_args is not None
        edit = self._last("edit") if waits else None
        return edit.reviewer if edit else ""

    @cached_property
    def notes(self) -> list[notes.Note]:
        return notes.notes_on(self.held, self._actor)

    @cached_property
    def grant(self) -> Grant | None:
        judged = overrules.blocked_by_judge(self.held)
        return Grant.objects.filter(call=self.held).first() if judged else None

    @property
    def overruled_because(self) -> str:
        decision = self._last("overrule")
        return self.held.mask(decision.message) if decision else ""

    @property
    def may_overrule(self) -> bool:
        return self.reviews and not self.own and overrules.blocked_by_judge(self.held)

    @cached_property
    def turn(self) -> list[Call]:
        """The calls that the model made together with this one, masked."""
        call = self.held
        if not call.turn:
            return []
        together = Call.objects.filter(run=call.run_id, turn=call.turn).exclude(status="cancelled")
        calls = list(together.detailed().order_by("id")[:TURN_SHOWN])
        conceal(calls)
        return calls if calls[1:] else []

    def _last(self, kind: str) -> Decision | None:
        return self.held.decisions.filter(type=kind).defer("note").order_by("id").last()
