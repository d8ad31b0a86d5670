"""What a call would spend of each of a policy's budgets, and the ruling if that is too much."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from fnmatch import fnmatchcase
from typing import Any

from gate.core.call import Call
from gate.core.conditions import value_of
from gate.core.policy import Budget
from gate.core.values import digest
from gate.core.verdict import Action, Basis, Ruling

SECONDS = {"hour": 3600, "day": 86400, "week": 7 * 86400}
ZERO = Decimal(0)
_EXACT = Context(prec=1000)  # as Postgres adds, so that the two always agree
_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(\.[0-9]{1,40})?")
_AMOUNT = re.compile(_NUMBER.pattern + r"([Ee][-+]?[0-9]{1,2})?")  # as JSON carries a Decimal


@dataclass(frozen=True, slots=True)
class Charge:
    """One call against one budget."""

    budget: Budget
    account: str  # what it adds to: the budget's meter, for one run, thread or agent and `by`
    amount: Decimal = ZERO
    fault: str = ""  # why it can't be counted

    @property
    def seconds(self) -> int | None:
        return SECONDS.get(self.budget.per)

    @property
    def key(self) -> str:
        """Equal for the charges that the same spending counts against."""
        return f"{self.account} {self.budget.per}"


@dataclass(frozen=True, slots=True)
class Balance:
    charge: Charge
    spent: Decimal = ZERO
    secret: bool = False  # the amount comes from a secret, so no figure is shown

    @property
    def after(self) -> Decimal:
        return _EXACT.add(self.spent, self.charge.amount)

    @property
    def over(self) -> bool:
        return bool(self.charge.fault) or self.after > limit_of(self.charge.budget)

    @property
    def blocks(self) -> bool:
        return self.over and not self.charge.fault and self.charge.budget.action == "block"

    def __str__(self) -> str:
        budget = f"the budget of {self.charge.budget}"
        if self.charge.fault:
            return f"It can't be counted against {budget}: {self.charge.fault}."
        how = f"It would go over {budget}" if self.over else f"It is within {budget}"
        if self.secret:
            return f"{how}."
        return f"{how}: {figure(self.spent)} spent, and this call makes it {figure(self.after)}."


def charges(budgets: Iterable[Budget], call: Call, places: Mapping[str, Any]) -> list[Charge]:
    """`places` has the ids of the call's `run`, `thread` and `agent`."""
    return [_charge(each, call, places) for each in budgets if fnmatchcase(call.name, each.tool)]


def beyond(own: Iterable[Charge], paid: Iterable[Charge]) -> list[Charge]:
    """Of an inner call's charges, those that the call which wraps it has not made already."""
    made = {each.account: each for each in paid}
    return [
        each
        for each in own
        if not (outer := made.get(each.account))
        or each.amount > outer.amount
        or each.fault != outer.fault
    ]


def overrun(balances: Iterable[Balance]) -> Ruling | None:
    over = [each for each in balances if each.over]
    if blocking := next((each for each in over if each.blocks), None):
        return Ruling(Action.BLOCK, Basis.BUDGET, str(blocking))
    return Ruling(Action.ASK, Basis.BUDGET, " ".join(map(str, over[:3]))) if over else None


def meter_of(budget: Budget) -> tuple[str, ...]:
    """What it measures. Its limit, its action and the length of its period are no part of that."""
    return budget.tool, budget.sum, budget.by, "agent" if budget.per in SECONDS else budget.per


def limit_of(budget: Budget) -> Decimal:
    return Decimal(repr(budget.limit))


def figure(number: Decimal) -> str:
    return f"{number.normalize():,f}" if number < 10**21 else f"{number:.3g}"


def _charge(budget: Budget, call: Call, places: Mapping[str, Any]) -> Charge:
    meter, source = meter_of(budget), budget.by
    account = digest(meter, str(places.get(meter[-1])))
    try:
        if source:
            account = digest(account, _folded(value_of(source, call)))
        source = budget.sum
        amount = _number(value_of(source, call)) if source else Decimal(1)
    except Exception:
        return Charge(budget, account, fault=f"{source} can't be computed")
    if amount is None or amount < 0:
        what = "not a number" if amount is None else "negative"
        return Charge(budget, account, fault=f"{source} is {what}")
    return Charge(budget, account, amount)


def _number(value: Any) -> Decimal | None:
    if type(value) is float:
        number = Decimal(f"{value:.15g}")  # the digits that a float holds, so 3 * 0.1 is 0.3
        return number if number.is_finite() else None
    plain = type(value) is int or (isinstance(value, str) and _AMOUNT.fullmatch(value))
    return Decimal(value) if plain else None


def _folded(value: Any) -> Any:
    """One spelling for values that a tool may take as the same: 7, 7.0 and "007"; Ann and ann."""
    if isinstance(value, Mapping):
        return {str(name): _folded(each) for name, each in value.items()}
    if isinstance(value, list):
        return _folded(value[0]) if len(value) == 1 else sorted(map(_folded, value), key=digest)
    text = unicodedata.normalize("NFKC", "" if value is None else str(value)).casefold()
    text = "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")
    return str(Decimal(text).normalize(_EXACT)) if _NUMBER.fullmatch(text) else text
