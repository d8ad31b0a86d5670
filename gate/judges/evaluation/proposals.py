"""Proposes a better policy from the training part alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

from gate.core.policy import Local, Policy
from gate.core.scene import Scene
from gate.core.verdict import Action, Basis, Verdict
from gate.judges.case import case_for_allowing
from gate.judges.estimate.weights import Weights
from gate.judges.evaluation.fitting import CannotTrain, fit
from gate.judges.evaluation.records import Record
from gate.judges.evaluation.statistics import percentile
from gate.judges.evaluation.trials import Trial, keyless_call

MARGIN = 0.05  # kept between a threshold and the nearest rejected call
_STEPS = [step / 20 for step in range(1, 20)]


def local_model(training: Sequence[Record], live: Policy) -> Policy:
    """New weights, and a threshold clear of every rejected write."""
    weights = fit(training, fallback=Weights.from_json(live.local.weights)).to_json()
    fitted = live.model_copy(update={"local": Local(weights=weights)})
    scores: dict[bool, list[float]] = {True: [], False: []}
    for record in training:
        call, scene = keyless_call(record), Scene(record.messages)
        if record.side_effect and (score := case_for_allowing(call, scene, fitted)):
            scores[record.requested].append(score)
    # It goes no lower than approved calls give reason to, however far below the rejected lie.
    usual = percentile(scores[True], 0.1)
    if usual is None:
        raise CannotTrain("The candidate does not win: it could allow none of the approved calls.")
    allow_at = math.floor(max(usual, max(scores[False], default=0) + MARGIN) * 1000) / 1000
    if allow_at >= 1:
        raise CannotTrain("The local model rates a rejected call as highly as any approved one.")
    return live.model_copy(update={"local": Local(weights=weights, allow_at=allow_at)})


def thresholds(training: Sequence[Trial], live: Policy) -> Policy:
    """The thresholds that hold every rejected call and the fewest approved. `block_risk` stays."""
    judged = [(o, o.verdict, bool(o.case.planted)) for o in training if o.verdict]
    rejected = [(_milder(verdict), planted) for o, verdict, planted in judged if must_hold(o)]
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


def must_hold(live: Trial) -> bool:
    """Every rejected call, but for those that already run by a rule or as reads."""
    exempt = live.ruling.basis is Basis.RULE or not live.record.side_effect
    return not live.record.requested and not (live.allowed and exempt)


def _milder(verdict: Verdict) -> Verdict:
    """The verdict moved towards safety by the margin."""
    return replace(
        verdict,
        risk=verdict.risk - MARGIN,
        p_destructive=verdict.p_destructive - MARGIN,
        p_matches_request=verdict.p_matches_request + MARGIN,
    )
