"""A call's ruling, with no ledger."""

from types import SimpleNamespace

from gate.core.modes import Mode, finish
from gate.core.ruling import rule
from gate.judges.case import LiveCase


def assess(call, scene, policy, judge):
    case = LiveCase(Mode.BLOCKING, scene, judge)
    return SimpleNamespace(ruling=finish(rule(call, policy, case)), judgement=case.judgement)
