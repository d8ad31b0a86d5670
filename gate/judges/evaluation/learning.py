"""Learns the kinds of step that people keep approving."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from gate.core.policy import ANY_OTHER, MAX_LEARNT, LearntStep, Local, Policy
from gate.core.scene import Scene
from gate.core.verdict import Basis
from gate.judges.case import case_for_allowing
from gate.judges.encoder import shared_encoder
from gate.judges.estimate.steps import is_open_ended, step_of, sums_in
from gate.judges.estimate.weights import Weights
from gate.judges.evaluation.trials import Trial
from gate.masking.masker import MASK
from gate.training import CannotTrain

MIN_RUNS = 2  # in which people approved a tool, a source of one of its values, or a destination
MIN_TOOLS = 5  # that are learnt, before other tools are taken to be like them
ALLOW_AT = 0.8  # well above the warning, and below a call whose values all come from fields


def steps(trials: Sequence[Trial], live: Policy) -> Policy:
    """The live policy with these steps, and the shipped weights that they were tested with."""
    weights = Weights.shipped(encoder=shared_encoder().wait() is not None).to_json()

    def policy_with(learnt: Sequence[LearntStep]) -> Policy:
        local = Local(weights=weights, allow_at=ALLOW_AT, steps=tuple(learnt[:MAX_LEARNT]))
        return live.model_copy(update={"local": local})

    by_tool: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if not is_open_ended(trial.record.call, live):
            by_tool[trial.record.call.name].append(trial)
    known = {step.tool: step for step in live.local.steps}
    learnt: list[LearntStep] = []
    for tool in sorted({*by_tool, *known} - {ANY_OTHER}):
        step = _step(tool, by_tool[tool], known.get(tool))
        # If a rejected call looks like the approved ones, people know something that we don't.
        if step and _holds(policy_with([step]), by_tool[tool]):
            learnt.append(step)
    wider = policy_with([*learnt, LearntStep(tool=ANY_OTHER)])
    if len(learnt) >= MIN_TOOLS and _holds(wider, trials):
        return wider
    if learnt:
        return policy_with(learnt)
    if live.local.allow_at is not None:
        return live.model_copy(update={"local": Local()})
    raise CannotTrain(
        f"The candidate does not win: no kind of step was approved in {MIN_RUNS} runs or more "
        "and never rejected."
    )


def _step(tool: str, trials: Sequence[Trial], known: LearntStep | None) -> LearntStep | None:
    """What is already learnt stays, since it no longer makes cards for people to approve."""
    runs: dict[tuple[str, str], set[str]] = defaultdict(set)
    refused, up_to = set(), dict(known.up_to if known else {})
    for trial in trials:
        parts = step_of(trial.record.origins)
        if trial.must_hold:
            refused |= parts["destinations"]
        elif trial.record.requested and trial.ruling.basis not in (Basis.RULE, Basis.READ_ONLY):
            for key in [("tool", tool), *((part, x) for part in parts for x in parts[part])]:
                runs[key].add(trial.record.run)
            for name, size in sums_in(trial.record.call).items():
                if math.isfinite(size) and len(name) <= 300:
                    up_to[name] = max(size, up_to.get(name, 0))
    usual = {key for key in runs if len(runs[key]) >= MIN_RUNS and 0 < len(key[1]) <= 300}
    if ("tool", tool) not in usual and not known:
        return None

    def part(name: str, without: set[str]) -> tuple[str, ...]:
        found = {value for kind, value in usual if kind == name and MASK not in value}
        return tuple(sorted(found.union(getattr(known, name, ())) - without)[:MAX_LEARNT])

    return LearntStep(
        tool=tool,
        from_sentences=part("from_sentences", set()),
        destinations=part("destinations", refused),
        up_to=up_to,
    )


def _holds(policy: Policy, trials: Sequence[Trial]) -> bool:
    rejected = (trial.record for trial in trials if trial.must_hold)
    found = (case_for_allowing(r.call, Scene(r.messages), policy, r.origins) for r in rejected)
    return all(estimate is None or estimate < ALLOW_AT for estimate in found)
