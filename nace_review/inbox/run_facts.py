"""What a card shows of a call's run: its context, and the budgets that the call would spend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gate.core.budgets import Balance, figure, limit_of
from gate.core.conditions import fields_read
from gate.core.policy import Policy
from gate.masking.masker import Masker
from nace_review.agents.models import INPUT
from nace_review.ledger.models import Call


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


def shown_context(call: Call, policy: Policy, masker: Masker) -> dict[str, Any]:
    """Masked. The fields that the call's rules and budgets read come first, even at a default."""
    sources = [rule.when for rule in policy.rules_for(call.name)]
    sources += [each for budget in policy.budgets for each in (budget.sum, budget.by)]
    read = {name for source in sources for name in fields_read(source, "context") or ()}
    context, given = call.run.for_rules["context"], call.run.context or {}
    names = sorted(
        (name for name in context if name in read or name in given),
        key=lambda name: name not in read,
    )
    return dict(masker.args(INPUT, {name: context[name] for name in names}))
