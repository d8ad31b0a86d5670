"""Runs labelled calls through the gate's own pipeline."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from gate.core.call import Call
from gate.core.modes import Mode, finish
from gate.core.policy import Policy
from gate.core.ruling import Case, rule
from gate.core.scene import Scene
from gate.core.verdict import Action, Judgement, Ruling, Verdict
from gate.judges.case import LiveCase, examine, warns
from gate.judges.evaluation.records import Record
from gate.judges.judge import Judge


@dataclass(frozen=True, slots=True)
class Trial:
    record: Record
    case: Case
    ruling: Ruling
    p_requested: float | None  # the judge's answer, or the local estimate where there is no judge
    warned: bool
    milliseconds: float

    @property
    def allowed(self) -> bool:
        return self.ruling.action is Action.ALLOW

    @property
    def verdict(self) -> Verdict | None:
        return self.case.judgement.verdict if self.case.judgement else None


def keyless_call(record: Record) -> Call:
    """No side effect stands in for an operator's declaring the tool read-only."""
    return replace(record.call, read_only=not record.side_effect)


def trial_of(record: Record, policy: Policy, judge: Judge | None) -> Trial:
    """The gate is given the messages, the tool and the arguments, and nothing else."""
    call = record.call if judge else keyless_call(record)
    scene = Scene(record.messages)
    began = time.perf_counter()
    case = LiveCase(Mode.BLOCKING, scene, judge)
    ruling = finish(rule(call, policy, case))
    verdict = (case.judgement or Judgement()).verdict
    local = examine(call, scene, policy)[1]
    p_requested = verdict.p_matches_request if verdict else None if judge else local.p_requested
    warned = warns(verdict, local, policy)
    return Trial(record, case, ruling, p_requested, warned, (time.perf_counter() - began) * 1000)
