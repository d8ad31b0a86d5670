"""A verdict as bars, against the thresholds of the policy that ruled on it."""

from __future__ import annotations

from dataclasses import dataclass

from gate.core.policy import Policy
from gate.core.verdict import Verdict
from gate.judges.judge import RISK_LEVELS
from nace_review.ledger.models import Call


@dataclass(frozen=True)
class Meter:
    label: str
    value: float
    limits: dict[str, float]  # what each threshold does, and where it lies
    tone: str
    note: str = ""  # the tone, in words


@dataclass(frozen=True)
class Scores:
    verdict: Verdict
    meters: list[Meter]
    levels: list[tuple[str, float]]


def scores_of(call: Call) -> Scores | None:
    if not (verdict := call.verdict):
        return None
    policy = call.policy.content if call.policy else Policy()
    limits = policy.thresholds
    doubted = verdict.p_matches_request < limits.asked_for
    meters = [
        _rising("Risk", verdict.risk, limits.ask_risk, limits.block_risk),
        _rising("Destructive", verdict.p_destructive, limits.destructive, None),
        Meter(
            "Asked for by the user",
            verdict.p_matches_request,
            {"doubt below": limits.asked_for},
            *(("bad", "in doubt") if doubted else ("ok", "")),
        ),
        *(
            _rising(question.text, verdict.extra[question.id], question.ask_at, question.block_at)
            for question in policy.questions
            if question.id in verdict.extra
        ),
    ]
    names = [level.partition(":")[0] for level in RISK_LEVELS]
    if len(names) != len(verdict.risk_levels):
        names = [f"Level {n}" for n in range(1, len(verdict.risk_levels) + 1)]
    return Scores(verdict, meters, list(zip(names, verdict.risk_levels, strict=True)))


def _rising(label: str, value: float, ask: float | None, block: float | None) -> Meter:
    limits = {word: at for word, at in (("ask at", ask), ("block at", block)) if at is not None}
    if block is not None and value >= block:
        return Meter(label, value, limits, "bad", "too high")
    if ask is not None and value >= ask:
        return Meter(label, value, limits, "warn", "needs a person")
    return Meter(label, value, limits, "ok")
