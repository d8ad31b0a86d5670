"""The whole order in which a call is ruled, for live calls and for a policy's replay alike."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gate.core.budgets import Balance, charges, overrun
from gate.core.call import Call
from gate.core.policy import Policy
from gate.core.verdict import Action, Basis, Judgement, Ruling

_UNGATED = Ruling(Action.ALLOW, Basis.UNGATED, "It ran outside the gate, so nothing ruled on it.")
_TOO_LARGE = Ruling(Action.ASK, Basis.TOO_LARGE, "Its arguments are too large for the judge.")
_AGENT_ASKS = Ruling(Action.ASK, Basis.AGENT_ASKS, "The agent's own approval step asks about it.")
_FROM_INPUT = "A destination came from the run's input, not from the user."


@dataclass
class Case:
    """What is known of a call besides its arguments. A live call's is found when needed."""

    judgement: Judgement | None = None  # None: there is no judge
    planted: bool | None = None  # whether a destination came from data, and not from the user
    from_input: bool = False  # that data was the run's input
    p_requested: float | None = None  # the local estimate, if it may allow the call

    async def examine(self, call: Call, policy: Policy) -> None:
        """Fills in the fields. It is called only for a call that no rule settles."""


class Precedents:
    """What a run's earlier calls mean for the next. The ledger knows; here there are none."""

    def refusal(self, call: Call) -> Ruling | None:
        """A block, if the run was already refused the same call."""
        return None

    def approval(self, call: Call) -> Ruling | None:
        """An allow, if a person's earlier approval covers the call."""
        return None

    def repeat(self, call: Call, policy: Policy) -> Ruling | None:
        """An ask, if this write may already have been made."""
        return None


class Allowances:
    """What is spent and what is approved in advance. The ledger knows; here there is nothing."""

    def balances(self, call: Call, policy: Policy, approval: Ruling | None) -> list[Balance]:
        """Of each budget that counts the call. `approval` is what covers it, if anything."""
        return list(map(Balance, charges(policy.budgets, call, {})))

    async def standing(self, call: Call, policy: Policy, case: Case, ask: Ruling) -> Ruling | None:
        """An allow, if a standing approval covers a call that would be held for this reason."""
        return None

    async def grant(self, call: Call) -> Ruling | None:
        """An allow, once, if a person overruled the judge's block of the same call."""
        return None


NO_PRECEDENTS, NO_ALLOWANCES = Precedents(), Allowances()


async def rule(
    call: Call,
    policy: Policy,
    case: Case,
    precedents: Precedents = NO_PRECEDENTS,
    allowances: Allowances = NO_ALLOWANCES,
) -> Ruling:
    """Without a loop, and with a case that needs none: `finish(rule(...))`."""
    if call.ungated:
        return _UNGATED
    if call.fault:
        return Ruling(Action.BLOCK, Basis.INVALID, call.fault)

    ruling = policy.by_rules(call)
    refusal = precedents.refusal(call)
    if refusal and (ruling or not (ruling := await allowances.grant(call))):
        return refusal
    if ruling and ruling.action is Action.BLOCK:
        return ruling
    approval = precedents.approval(call)
    over = overrun(allowances.balances(call, policy, approval))
    if over and (approval or over.action is Action.BLOCK):
        return over
    if approval:
        return approval

    if ruling is None:
        await case.examine(call, policy)
        if case.judgement is None:
            ruling = policy.without_judge(call, bool(case.planted), case.p_requested)
        elif case.judgement.verdict:
            verdict = case.judgement.verdict
            ruling = policy.by_verdict(verdict, bool(case.planted))
            if ruling.basis is Basis.UNASKED_DESTRUCTIVE and call.request_unseen:
                # For all that the judge could know, the user did ask. So a person decides.
                ruling = policy.by_verdict(replace(verdict, p_matches_request=1), False)
        elif case.judgement.too_large:
            ruling = _TOO_LARGE
        else:
            ruling = policy.by_failure(case.judgement.error)
        if case.judgement and ruling.action is not Action.ALLOW:
            ruling = await allowances.grant(call) or ruling
        if ruling.action is Action.BLOCK:
            return ruling
        if ruling.basis is Basis.DESTINATION and case.from_input:
            ruling = replace(ruling, reason=_FROM_INPUT)

    if over:
        also = f" {ruling.reason}" if ruling.action is Action.ASK else ""
        ruling = replace(over, reason=over.reason + also)
    if not policy.is_read_only(call) and (repeat := precedents.repeat(call, policy)):
        also = f" {ruling.reason}" if ruling.action is Action.ASK else ""
        return replace(repeat, reason=repeat.reason + also)
    if ruling.action is Action.ALLOW and call.agent_asks:
        ruling = _AGENT_ASKS
    if ruling.action is Action.ASK and not over and policy.spans and call.confirmed:
        anyone = policy.quorum(call).anyone
        if anyone and (standing := await allowances.standing(call, policy, case, ruling)):
            return standing
    return ruling
