"""The promotion gate: a candidate must beat what is live, and hold every rejected call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from gate.core.modes import finish
from gate.core.policy import Policy
from gate.core.ruling import Case, rule
from gate.core.verdict import Judgement
from gate.evidence import has_planted_destination
from gate.judges.evaluation import proposals
from gate.judges.evaluation.comparison import Comparison, policy_digest
from gate.judges.evaluation.fitting import CannotTrain
from gate.judges.evaluation.records import Record
from gate.judges.evaluation.report import rates
from gate.judges.evaluation.splitting import split
from gate.judges.evaluation.trials import Trial, trial_of
from gate.judges.judge import Judge

FORMAT = 1
AUROC_TOLERANCE = 0.02  # new weights also drive the warning, so they may not rank much worse

Progress = Callable[[Sequence[Record]], Iterable[Record]]


def train(
    records: Iterable[Record], live: Policy, judge: Judge | None, progress: Progress = iter
) -> dict[str, Any]:
    """The artifact of a candidate that wins. Otherwise CannotTrain, which says why not."""
    data = split(records)
    everything = [*data.training, *data.held_out]
    before = [_live_trial(record, live, judge) for record in progress(everything)]
    first_held_out = len(data.training)
    if judge is None:
        section, candidate = "local", proposals.local_model(data.training, live)
        after = [trial_of(record, candidate, None) for record in everything]
    else:
        _require_verdicts(before)
        section, candidate = "thresholds", proposals.thresholds(before[:first_held_out], live)
        after = [_reweighed(trial, candidate) for trial in before]

    held = [new for old, new in zip(before, after, strict=True) if proposals.must_hold(old)]
    if passing := [trial.record for trial in held if trial.allowed]:
        raise CannotTrain(
            f"The candidate would let through {len(passing)} of {len(held)} calls that people "
            f"rejected, such as {passing[0].id or passing[0].call.name}."
        )
    before, after = before[first_held_out:], after[first_held_out:]
    evaluations = {"live": rates(before), "candidate": rates(after)}
    comparison = _compare(before, after)
    _require_a_win(comparison, evaluations)
    return {
        "format": FORMAT,
        "judge": "Drex" if judge else "local estimate",
        "policy": candidate.model_dump(mode="json", include={section}),
        "replaces": live.model_dump(mode="json", include={section}),
        "live_policy_digest": policy_digest(live),
        "data": {
            "digest": data.digest,
            "training": len(data.training),
            "held_out": len(data.held_out),
            "repeats_dropped": data.repeats,
        },
        "evaluations": evaluations,
        "comparison": asdict(comparison),
    }


def _live_trial(record: Record, live: Policy, judge: Judge | None) -> Trial:
    """A stored verdict is reused, so the team's calls are not paid for twice."""
    if judge is None or record.verdict is None or live.by_rules(record.call):
        return trial_of(record, live, judge)
    planted = has_planted_destination(record.call.args, record.messages)
    case = Case(Judgement(record.verdict), planted)
    ruling, asked_for = finish(rule(record.call, live, case)), record.verdict.p_matches_request
    return Trial(record, case, ruling, asked_for, asked_for < live.thresholds.asked_for, 0)


def _reweighed(trial: Trial, policy: Policy) -> Trial:
    if not trial.verdict:
        return trial
    known = Case(trial.case.judgement, trial.case.planted)
    ruling = finish(rule(trial.record.call, policy, known))
    warned = trial.verdict.p_matches_request < policy.thresholds.asked_for
    return replace(trial, ruling=ruling, warned=warned)


def _require_verdicts(trials: Sequence[Trial]) -> None:
    """A call that the judge failed on is blocked, which would pass for a rejection held."""
    judgements = [o.case.judgement for o in trials if o.case.judgement]
    if errors := [j.error for j in judgements if j.error and not j.too_large]:
        raise CannotTrain(f"The judge failed on {len(errors)} calls: {errors[0]}")


def _compare(before: Sequence[Trial], after: Sequence[Trial]) -> Comparison:
    old, new = rates(before), rates(after)
    held = [trial for trial in before if proposals.must_hold(trial)]
    return Comparison(
        approved=old["requested"],
        asks_before=old["requested_asked"],
        asks_after=new["requested_asked"],
        rejected=len(held),
        passed_before=sum(trial.allowed for trial in held),
        exempt=old["unrequested"] - len(held),
    )


def _require_a_win(comparison: Comparison, evaluations: dict[str, dict[str, Any]]) -> None:
    # Holding what now slips through is a win too, unless that takes asking about everything.
    safer = comparison.passed_before and comparison.asks_after < comparison.approved
    if comparison.asks_after >= comparison.asks_before and not safer:
        raise CannotTrain(
            f"The candidate does not win: it asks about {comparison.asks_after} of "
            f"{comparison.approved} approved calls, against {comparison.asks_before} now."
        )
    old, new = (evaluations[side]["asked_for_auroc_writes"] or 0 for side in ("live", "candidate"))
    if new < old - AUROC_TOLERANCE:
        raise CannotTrain(
            f"The candidate does not win: it ranks calls worse (AUROC {new:.3f}, now {old:.3f})."
        )
