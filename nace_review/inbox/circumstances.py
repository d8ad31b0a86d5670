"""What bears on a call besides its arguments: the context, budgets and standing approvals."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gate.core.budgets import Balance, figure, limit_of
from gate.core.conditions import fields_read
from gate.core.ledger import Status
from gate.kinds.kind import Offer
from gate.masking.masker import Masker
from nace_review.agents.models import INPUT
from nace_review.ledger.budgets import balances_of
from nace_review.ledger.masking import masker_of
from nace_review.ledger.models import SPAN_WORDS, Call, Standing
from nace_review.ledger.standing.choices import choices
from nace_review.ledger.standing.covering import end_user_of


@dataclass(frozen=True)
class BudgetBar:
    balance: Balance

    @property
    def figures(self) -> dict[str, str] | None:
        each = self.balance
        if each.secret or each.charge.fault:
            return None
        numbers = {"spent": each.spent, "after": each.after, "limit": limit_of(each.charge.budget)}
        return {name: figure(number) for name, number in numbers.items()}

    @property
    def shares(self) -> dict[str, float]:
        """Of the bar's width."""
        each, limit = self.balance, limit_of(self.balance.charge.budget)
        whole = max(limit, each.after) or 1
        numbers = {"spent": each.spent, "after": each.after, "limit": limit}
        return {name: float(number / whole) for name, number in numbers.items()}


class Circumstances:
    """Make it before the call is masked. What it gives is masked."""

    def __init__(self, call: Call, masker: Masker) -> None:
        call.run.agent = call.agent
        self._call, self._policy = copy(call), call.agent.live_policy
        self._pending = call.status == Status.PENDING
        self._masker = masker

    @cached_property
    def context(self) -> dict[str, Any]:
        """The fields that the call's rules and budgets read come first, even at a default."""
        run, policy = self._call.run, self._policy
        sources = [rule.when for rule in policy.rules_for(self._call.name)]
        sources += [each for budget in policy.budgets for each in (budget.sum, budget.by)]
        read = {name for source in sources for name in fields_read(source, "context") or ()}
        context = run.for_rules["context"]
        names = [name for name in context if name in read or name in (run.context or ())]
        shown = {name: context[name] for name in sorted(names, key=lambda name: name not in read)}
        return shown and self._masker.args(INPUT, shown)

    @property
    def context_rows(self) -> list[tuple[str, Any]]:
        return list(self.context.items())

    @cached_property
    def budgets(self) -> list[BudgetBar]:
        counted = self._pending and self._policy.budgets
        found = balances_of(self._call, self._policy, self._masker) if counted else []
        return list(map(BudgetBar, found))

    @property
    def over_budget(self) -> bool:
        return any(each.balance.over for each in self.budgets)

    @cached_property
    def choices(self) -> list[Offer]:
        """The standing approvals to offer."""
        offered = self._pending and not self.over_budget
        return choices(self._call, self._policy, self._masker) if offered else []

    @property
    def spans(self) -> list[tuple[str, str]]:
        """An outside program that names no thread has only its run."""
        run = self._call.run
        threadless = run.outside and run.conversation == run.thread_id
        spans = (span for span in self._policy.spans if span != "thread" or not threadless)
        return [(span, SPAN_WORDS[span]) for span in spans]

    @property
    def end_user(self) -> str | None:
        return end_user_of(self._call.run)

    @cached_property
    def standing(self) -> list[Standing]:
        """The one that covers the call, or that was given with it."""
        call = self._call
        if not (call.standing_id or call.decision_id):
            return []
        found = Standing.objects.filter(pk=call.standing_id or call.id).select_related("call")
        shown = list(found.defer("call__args"))
        for each in shown:
            each.words = masker_of(each.call).text(each.words)
        return shown
