"""Trains a judge's part of a policy. It must beat what is live, and hold every rejected call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from gate.core.modes import finish
from gate.core.policy import Policy
from gate.core.ruling import Case, rule
from gate.core.verdict import Judgement
from gate.evidence import has_planted_destination
from gate.judges.evaluation import learning, proposals
from gate.judges.evaluation.comparison import Comparison, policy_digest
from gate.judges.evaluation.records import Record
from gate.judges.evaluation.report import rates
from gate.judges.evaluation.splitting import split
from gate.judges.evaluation.trials import Trial, trial_of
from gate.judges.judge import Judge
from gate.training import CannotTrain, Split, Trainer

_STILL_ASKS = (
    " A learnt step still asks about a new destination, and when the run’s input or a tool’s "
    "output may have ordered it or is not in English."
)

Progress = Callable[[Sequence[Record]], Iterable[Record]]


def train(
    records: Iterable[Record], live: Policy, judge: Judge | None, progress: Progress = iter
) -> dict[str, Any]:
    """The artifact of a candidate that wins. Otherwise CannotTrain, which says why not."""
    return JudgeTrainer(live, judge, progress).train(records)


class JudgeTrainer(Trainer[Record, Policy]):
    """Keyless, it learns the steps that people approve. With a judge, it moves the thresholds."""

    def __init__(self, live: Policy, judge: Judge | None, progress: Progress) -> None:
        self._live, self._judge, self._progress = live, judge, progress
        self._trials: dict[int, Trial] = {}  # under the live policy, by a record's identity

    def split(self, examples: Iterable[Record]) -> Split[Record]:
        data = split(examples, needs_rejections=self._judge is not None)
        for record in self._progress([*data.training, *data.held_out]):
            self._trials[id(record)] = self._live_trial(record)
        # A call that the judge failed on is blocked, which would pass for a rejection held.
        judgements = [t.case.judgement for t in self._trials.values() if t.case.judgement]
        if errors := [j.error for j in judgements if j.error and not j.too_large]:
            raise CannotTrain(f"The judge failed on {len(errors)} calls: {errors[0]}")
        return data

    def learn(self, examples: Sequence[Record]) -> Policy:
        propose = proposals.thresholds if self._judge else learning.steps
        # An operator's wish to be asked is an order to follow, and not an example to test on.
        chosen = {key: trial for key, trial in self._trials.items() if trial.record.keep_asking}
        chosen |= {id(record): self._trials[id(record)] for record in examples}
        return propose(list(chosen.values()), self._live)

    def compare(self, model: Policy, held_out: Sequence[Record]) -> dict[str, Any]:
        self._require_holding(model)
        before = [self._trials[id(record)] for record in held_out]
        old, new = rates(before), rates([self._under(model, trial) for trial in before])
        held = [trial for trial in before if trial.must_hold and not trial.record.requested]
        comparison = Comparison(
            approved=old["requested"],
            asks_before=old["requested_asked"],
            asks_after=new["requested_asked"],
            rejected=len(held),
            passed_before=sum(trial.allowed for trial in held),
            exempt=sum(not t.record.requested and not t.must_hold for t in before),
        )
        _require_a_win(comparison, keyless=self._judge is None)
        return {"evaluations": {"live": old, "candidate": new}, "comparison": asdict(comparison)}

    def finish(self, tested: Policy, examples: Sequence[Record]) -> Policy:
        """Steps are learnt again from every thread, or some would never be."""
        if self._judge:
            return tested
        self._require_holding(whole := self.learn(examples))
        if whole.local == self._live.local:
            raise CannotTrain("The candidate does not win: the live policy has learnt all of it.")
        return whole

    def describe(self, model: Policy) -> dict[str, Any]:
        section = {"thresholds" if self._judge else "local"}
        return {
            "judge": self._judge.name if self._judge else "local estimate",
            "policy": model.model_dump(mode="json", include=section),
            "replaces": self._live.model_dump(mode="json", include=section),
            "live_policy_digest": policy_digest(self._live),
        }

    def _require_holding(self, candidate: Policy) -> None:
        held = [trial for trial in self._trials.values() if trial.must_hold]
        if passing := [t.record for t in held if self._under(candidate, t).allowed]:
            raise CannotTrain(
                f"The candidate would let through {len(passing)} of {len(held)} calls that people "
                f"rejected, such as {passing[0].id or 'one'}. To learn the rest, give "
                f"{passing[0].call.name} an ask rule and train again."
            )

    def _live_trial(self, record: Record) -> Trial:
        """This judge's stored verdict is reused, so the team's calls are not paid for twice."""
        live, judge, verdict = self._live, self._judge, record.verdict
        if not (judge and verdict and verdict.judge == judge.name) or live.by_rules(record.call):
            return trial_of(record, live, judge)
        case = Case(Judgement(verdict), has_planted_destination(record.call.args, record.messages))
        ruling, asked_for = finish(rule(record.call, live, case)), verdict.p_matches_request
        return Trial(record, case, ruling, asked_for, asked_for < live.thresholds.asked_for, 0)

    def _under(self, policy: Policy, trial: Trial) -> Trial:
        if self._judge is None:
            return trial_of(trial.record, policy, None)
        if not trial.verdict:
            return trial
        known = Case(trial.case.judgement, trial.case.planted)
        warned = trial.verdict.p_matches_request < policy.thresholds.asked_for
        return replace(trial, ruling=finish(rule(trial.record.call, policy, known)), warned=warned)


def _require_a_win(comparison: Comparison, *, keyless: bool) -> None:
    # Holding what now slips through is a win too, unless that takes asking about everything.
    safer = comparison.passed_before and comparison.asks_after < comparison.approved
    if comparison.asks_after >= comparison.asks_before and not safer:
        why = _STILL_ASKS if keyless else ""
        raise CannotTrain(
            f"The candidate does not win: it asks about {comparison.asks_after} of "
            f"{comparison.approved} approved calls, against {comparison.asks_before} now.{why}"
        )
