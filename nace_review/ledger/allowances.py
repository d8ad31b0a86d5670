"""The budgets and the standing approvals that bear on one live call."""

from __future__ import annotations

from gate.core.budgets import Balance, Charge
from gate.core.call import Call
from gate.core.ledger import Status
from gate.core.modes import Mode
from gate.core.policy import Policy
from gate.core.ruling import Allowances, Case
from gate.core.scene import Scene
from gate.core.verdict import Action, Basis, Ruling
from gate.masking.masker import Masker
from nace_review.ledger import budgets, overrules
from nace_review.ledger.call_history import CallHistory
from nace_review.ledger.standing import covering
from nace_review.runs.writer import Writer


class LiveAllowances(Allowances):
    """It takes every budget to have room until `look` says otherwise.

    So the usual call reads nothing: the statement that starts it checks its budgets anyway.
    """

    def __init__(
        self, mode: Mode, writer: Writer, history: CallHistory, scene: Scene, masker: Masker
    ) -> None:
        self._mode, self._writer, self._history = mode, writer, history
        self._scene, self._masker = scene, masker
        self.due: list[Charge] = []
        self._found: list[Balance] = []

    def balances(self, call: Call, policy: Policy, approval: Ruling | None) -> list[Balance]:
        outer = self._history.rows.get(approval.follows) if approval else None
        self.due = budgets.charges_of(policy.budgets, call, self._writer.lease.run, outer)
        return self._found if self.looked else list(map(Balance, self.due))

    @property
    def looked(self) -> bool:
        return self.due == [each.charge for each in self._found]

    def look(self, call: Call) -> None:
        """Call it on a database thread."""
        found = budgets.balances(self.due)
        self._found = budgets.without_secrets(found, call, self._masker) if found else []

    async def standing(self, call: Call, policy: Policy, case: Case, ask: Ruling) -> Ruling | None:
        lease = self._writer.lease
        facts = (lease.run, call, policy, ask, case, self._scene, self._masker)
        if found := await self._writer.do(self._mode, covering.covering_new, *facts):
            return Ruling(Action.ALLOW, Basis.STANDING, found.reason, found.pk)
        return None

    async def grant(self, call: Call) -> Ruling | None:
        if any(row.status != Status.BLOCKED for row in self._history.refused(call)):
            return None  # it was put to a person since, who did not approve it
        return await self._writer.do(self._mode, overrules.take_grant, self._writer.lease.run, call)
