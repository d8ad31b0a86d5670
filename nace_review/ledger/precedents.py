"""The rulings that follow from a run's earlier calls, whatever the policy says."""

from __future__ import annotations

from datetime import datetime

from gate.core.call import Call, changes
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.policy import Policy
from gate.core.ruling import Precedents
from gate.core.values import same
from gate.core.verdict import JUDGED_BLOCKS, Action, Basis, Ruling
from gate.core.wrapping import passes_on
from nace_review.ledger import models, quorums
from nace_review.ledger.call_history import BY_A_PERSON, IN_DOUBT, CallHistory, may_replace
from nace_review.ledger.undone import Undone
from nace_review.runs.leases import Lease

_CHOICE = "Approve to run it again, or reject to go on without it."
_CUT_OFF = f"It was cut off while running, so nobody knows whether it took effect. {_CHOICE}"
_RETRIED = f"It failed, and its run is being retried. It may have taken effect even so. {_CHOICE}"
RESTORED = (
    "Its run was restored from a backup, and may have made this call after the backup was taken."
)


class RunPrecedents(Precedents):
    def __init__(self, history: CallHistory, lease: Lease) -> None:
        self._history, self._lease = history, lease
        self.answered_at: list[datetime | None] = []  # when the run's open questions were answered
        self.undone = Undone()

    def refusal(self, call: Call) -> Ruling | None:
        for row in self._history.refused(call):
            by_rule = row.basis == Basis.RULE and row.policy_id == self._lease.policy_id
            blocked = row.ruling == Action.BLOCK and (by_rule or row.basis in JUDGED_BLOCKS)
            if blocked or row.status in (Status.REJECTED, Status.EXPIRED):
                reason = f"The same call was already {row.status} in this run. Do not try it again."
                return Ruling(Action.BLOCK, Basis.REPEAT, reason, row.id)
        return None

    def approval(self, call: Call) -> Ruling | None:
        """A tool that a person approved passes its values on, or asks about them: once each."""
        history, quorum = self._history, self._lease.policy.quorum(call)
        parent = history.find(call.parent) if call.parent else None
        for row in (
            [parent] if parent else [] if call.step else history.where(execution="suspended")
        ):
            approved = row.status in BY_A_PERSON or row.basis in (Basis.STANDING, Basis.COVERED)
            covers = approved and _passed_on(row, call, inside=row is parent)
            covers = covers and (quorum.anyone or quorum.met_by(self._approved(row).approved_by))
            if covers and not history.where(follows_id=row.id, basis=Basis.COVERED):
                who = self._approved(row).decided_by or "A reviewer"
                reason = f"{who} approved these values for {row.name}, the tool that wraps it."
                return Ruling(Action.ALLOW, Basis.COVERED, reason, row.id)
        return None

    def _approved(self, row: models.Call) -> models.Call:
        """Of calls that pass the same values on, the outermost."""
        while row.basis == Basis.COVERED and (outer := self._history.precedent_of(row)):
            row = outer
        return row

    def repeat(self, call: Call, policy: Policy) -> Ruling | None:
        history = self._history
        last = history.last_run_like(call)
        what = "The same call" if last else "The same call, but for an id or a time,"
        last = last or history.failed_but_for_fresh_values(call)
        if last and last.execution in IN_DOUBT:
            how = "failed" if last.execution == Execution.FAILED else "got no answer"
            reason = f"{what} {how} earlier in this run, and may have taken effect."
            return Ruling(Action.ASK, Basis.UNKNOWN_OUTCOME, reason, last.id)
        # Work that starts over may make its old call with new values, and so as a new call.
        for row in history.abandoned(call):
            reason = f"It may repeat an earlier call of {_outcome(row)}, made by work that failed."
            return Ruling(Action.ASK, Basis.REPLAY, reason, row.id)
        if ruling := self.undone.ask(call, history.rows.values()):
            return ruling
        for row in history.earlier_in_step(call):
            alike = row.name == call.name and (row.step != call.step or may_replace(call, row))
            unsure = alike or row.execution == Execution.UNKNOWN or (row.in_place and call.in_place)
            passed = (row.in_place and history.crashed) or (unsure and row.id not in history.met)
            if passed and not row.reads_only(policy):
                reason = f"Its step is starting over, and had already called {_outcome(row)}."
                return Ruling(Action.ASK, Basis.REPLAY, f"{reason} This may repeat that.", row.id)
        if self._lease.run.restored_at:
            return Ruling(Action.ASK, Basis.RESTORED, RESTORED)
        return Ruling(Action.ASK, Basis.LOST, loss) if (loss := self.untold_loss()) else None

    def untold_loss(self) -> str | None:
        """What the run lost, until a person has decided a call in the knowledge of that."""
        run = self._lease.run
        rows = self._history.where() if run.lost_at else []
        told = (row for row in rows if row.loss and row.status != Status.CANCELLED)
        if not run.lost_at or any(_before(run.lost_at, row.decided_at) for row in told):
            return None
        return loss_of(run.lost)

    def reason_to_ask_again(self, row: models.Call, call: Call) -> Ruling | None:
        """Why a call that the ledger already has needs a new card."""
        run, reads = self._lease.run, call.confirmed and row.reads_only(self._lease.policy)
        if row.status == Status.CANCELLED:
            return Ruling(Action.ASK, Basis(row.basis), row.reason)
        waits = row.execution == Execution.NOT_RUN and row.status in (*CLEARED, Status.PENDING)
        if waits and (changed := changes(row.tool_version, call.version)):
            reason = f"Its tool's {' and '.join(changed)} changed while the call waited."
            return Ruling(Action.ASK, Basis.TOOL_CHANGED, reason)
        if waits and not row.loss and _before(row.created_at, run.lost_at):
            return Ruling(Action.ASK, Basis.LOST, loss_of(run.lost))
        if waits and (short := quorums.shortfall(row, row.final_args, self._lease.policy)):
            return Ruling(Action.ASK, Basis.RULE, short)
        if row.status not in CLEARED or (reads and row.status == Status.ALLOWED):
            return None
        if row.execution == Execution.FAILED and _before(row.finished_at, run.retried_at):
            return Ruling(Action.ASK, Basis.UNKNOWN_OUTCOME, _RETRIED)
        if row.execution == Execution.UNKNOWN and not reads:
            return Ruling(Action.ASK, Basis.UNKNOWN_OUTCOME, _CUT_OFF)
        if run.restored_at and not reads and self._cleared_before(row, run.restored_at):
            return Ruling(Action.ASK, Basis.RESTORED, RESTORED)
        return None

    def _cleared_before(self, row: models.Call, moment: datetime) -> bool:
        """Whether it is yet to finish, and no person has had a say in it since then."""
        says: list[datetime | None] = [row.decided_at or row.created_at]
        if row.execution == Execution.SUSPENDED:  # it goes on from an answer or an inner card
            says += [*self.answered_at, *(each.decided_at for each in self._history.where())]
        unfinished = row.execution in (Execution.NOT_RUN, Execution.SUSPENDED)
        return unfinished and not any(_before(moment, say) for say in says)


def loss_of(alive: str) -> str:
    return f"The run lost {alive}, and what earlier calls had set up there."


def _passed_on(outer: models.Call, call: Call, *, inside: bool) -> bool:
    if outer.name == call.name and same(outer.final_args, call.args):
        return True
    # A model inside the tool chooses its own calls, whatever values it happens to use.
    by_code = inside and call.model_call_id in (None, outer.tool_call_id) and call.via == outer.via
    return by_code and call.confirmed and passes_on(outer.final_args, call)


def _outcome(row: models.Call) -> str:
    return f"{row.name} (outcome: {row.execution})"


def _before(moment: datetime | None, other: datetime | None) -> bool:
    return moment is not None and other is not None and moment < other
