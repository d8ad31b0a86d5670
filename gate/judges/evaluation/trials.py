"""Runs labelled calls through the gate's own pipeline."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from gate.core.call import Call
from gate.core.modes import Mode, finish
from gate.core.policy import Policy
from gate.core.ruling import Case, rule
from gate.core.scene import Scene
from gate.core.verdict import Action, Basis, Judgement, Ruling, Verdict
from gate.judges.case import LiveCase, case_for_allowing, examine, warns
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
    def must_hold(self) -> bool:
        """Every rejected call, but for those that already run by a rule or as reads."""
        exempt = self.allowed and (self.ruling.basis is Basis.RULE or not self.record.side_effect)
        return (self.record.keep_asking or not self.record.requested) and not exempt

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
    case: Case = LiveCase(Mode.BLOCKING, scene, judge)
    if record.evidence and judge is None:  # tracing can't follow a value that is now masked
        p_allowing = case_for_allowing(call, scene, policy, record.evidence)
        case = Case(planted=bool(record.evidence.planted), p_requested=p_allowing)
    ruling = finish(rule(call, policy, case))
    verdict = (case.judgement or Judgement()).verdict
    local = examine(call, scene, policy, quick=verdict is not None)[1]
    p_requested = verdict.p_matches_request if verdict else None if judge else local.p_requested
    warned = warns(verdict, local, policy)
    return Trial(record, case, ruling, p_requested, warned, (time.perf_counter() - began) * 1000)
