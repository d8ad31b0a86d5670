"""Budgets and standing approvals in a replay, which is given the calls oldest first."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from decimal import Decimal
from typing import Any
from uuid import UUID

from gate.core.budgets import ZERO, Balance, Charge, beyond, charges
from gate.core.call import Call
from gate.core.policy import Policy
from gate.core.ruling import Allowances, Case, Precedents
from gate.core.verdict import Action, Basis, Ruling
from nace_review.runs.models import conversation_of

_COVERED = Ruling(Action.ALLOW, Basis.STANDING, "")


class Wrapped(Precedents):
    """Of a call that the approval of the tool around it covered."""

    def approval(self, call: Call) -> Ruling | None:
        return Ruling(Action.ALLOW, Basis.COVERED, "")


class ReplayedAllowances(Allowances):
    """Set `row` to the recorded call before it is ruled, and `spend` if it would have run."""

    def __init__(self) -> None:
        self.row: Any = None
        self._times: defaultdict[str, list[float]] = defaultdict(list)  # by account
        self._totals: defaultdict[str, list[Decimal]] = defaultdict(lambda: [ZERO])
        self._approved: dict[UUID, list[Charge]] = {}  # of the calls that may wrap another

    def balances(self, call: Call, policy: Policy, approval: Ruling | None) -> list[Balance]:
        due = self._charges(call, policy) if policy.budgets else ()
        return [Balance(each, self._spent(each)) for each in due]

    async def standing(self, call: Call, policy: Policy, case: Case, ask: Ruling) -> Ruling | None:
        """The one that covered it then, if the policy would still take that."""
        return _COVERED if self.row.standing__span in policy.spans else None

    def spend(self, call: Call, policy: Policy) -> None:
        for account, amount in {c.account: c.amount for c in self._charges(call, policy)}.items():
            self._times[account].append(self.row.created_at.timestamp())
            self._totals[account].append(self._totals[account][-1] + amount)

    def _charges(self, call: Call, policy: Policy) -> list[Charge]:
        row = self.row
        thread = conversation_of(row.run__thread_id, outside=row.run__outside)
        own = charges(policy.budgets, call, {"run": row.run_id, "thread": thread})
        if row.ruling == Action.ASK or row.basis in (Basis.STANDING, Basis.COVERED):
            self._approved[row.id] = own
        outer = row.follows_id if row.basis == Basis.COVERED else None
        return beyond(own, self._approved.get(outer, ())) if outer else own

    def _spent(self, charge: Charge) -> Decimal:
        times, totals = self._times[charge.account], self._totals[charge.account]
        since = charge.seconds and self.row.created_at.timestamp() - charge.seconds
        return totals[-1] - totals[bisect_right(times, since) if since else 0]
