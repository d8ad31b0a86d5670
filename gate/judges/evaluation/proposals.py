"""Proposes better thresholds for a judge's verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

from gate.core.policy import Policy
from gate.core.verdict import Action, Verdict
from gate.judges.evaluation.trials import Trial
from gate.training import CannotTrain

MARGIN = 0.05  # kept between a threshold and the nearest rejected call
_STEPS = [step / 20 for step in range(1, 20)]


def thresholds(training: Sequence[Trial], live: Policy) -> Policy:
    """The thresholds that hold every rejected call and the fewest approved. `block_risk` stays."""
    judged = [(o, o.verdict, bool(o.case.planted)) for o in training if o.verdict]
    rejected = [(_milder(verdict), planted) for o, verdict, planted in judged if o.must_hold]
    approved = [(verdict, planted) for o, verdict, planted in judged if o.record.requested]
    now = live.thresholds

    def cost(policy: Policy) -> tuple[int, int, float]:
        actions = [policy.by_verdict(*call).action for call in approved]
        moved = sum(abs(value - getattr(now, name)) for name, value in policy.thresholds)
        return -actions.count(Action.ALLOW), actions.count(Action.BLOCK), moved

    def holds(policy: Policy) -> bool:
        return all(policy.by_verdict(*call).action is not Action.ALLOW for call in rejected)

    def changed(policy: Policy, **limits: float) -> Policy:
        return policy.model_copy(update={"thresholds": policy.thresholds.model_copy(update=limits)})

    def steps(name: str) -> list[float]:
        return sorted({*_STEPS, getattr(now, name)}, reverse=True)

    risks = [risk for risk in steps("ask_risk") if risk <= now.block_risk]
    safe: list[Policy] = []
    for destructive, asked_for in product(steps("destructive"), steps("asked_for")):
        # A higher `ask_risk` never asks more, so only the highest safe one is worth scoring.
        base = changed(live, destructive=destructive, asked_for=asked_for)
        safe += islice(filter(holds, (changed(base, ask_risk=risk) for risk in risks)), 1)
    if not safe:
        raise CannotTrain("No thresholds hold every call that people rejected.")
    best = min(safe, key=cost)
    # Go no further from the live `ask_risk` than the calls give reason to.
    return min(filter(holds, (changed(best, ask_risk=risk) for risk in risks)), key=cost)


def _milder(verdict: Verdict) -> Verdict:
    """The verdict moved towards safety by the margin."""
    return replace(
        verdict,
        risk=verdict.risk - MARGIN,
        p_destructive=verdict.p_destructive - MARGIN,
        p_matches_request=verdict.p_matches_request + MARGIN,
    )
