"""Rules, then the judge, then thresholds: the one way in which a call gets its ruling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gate.call import Call
from gate.estimate import Estimate, estimate
from gate.estimate.vouching import user_named_every_destination
from gate.evidence import Evidence, Origin, planted_origin, trace
from gate.judge import Judge, Judgement, masked
from gate.messages import Message
from gate.modes import Mode
from gate.policy import Policy
from gate.scene import Scene
from gate.secrets import Masker, schema_secrets
from gate.verdict import Action, Basis, Ruling, Verdict

_TOO_LARGE = Ruling(Action.ASK, Basis.TOO_LARGE, "Its arguments are too large for the judge.")
_FROM_INPUT = "A destination came from the run's input, not from the user."


@dataclass(frozen=True, slots=True)
class Assessment:
    ruling: Ruling
    judgement: Judgement | None = None  # None: a rule spoke first, or the gate is keyless
    planted: bool | None = None  # whether a destination came from data; None: not looked at


async def assess(
    mode: Mode,
    call: Call,
    scene: Scene,
    policy: Policy,
    judge: Judge | None,
    masker: Masker | None = None,
) -> Assessment:
    """Without a loop: `finish(assess(Mode.BLOCKING, ...))`. With no judge the gate is keyless."""
    if ruling := policy.by_rules(call):
        return Assessment(ruling)
    origin = planted_origin(call.args, scene)
    planted, judgement = origin is not None, None
    if judge is None:
        may_allow = policy.local.allow_at is not None and not policy.is_read_only(call)
        p_requested = case_for_allowing(call, scene, policy) if may_allow else None
        ruling = policy.without_judge(call, planted, p_requested)
    else:
        masker = masker or Masker(secret_patterns(call, policy))
        judgement = await judge.judge(mode, call, scene, masker, policy.questions)
        ruling = weigh(judgement, policy, planted)
    if ruling.basis is Basis.DESTINATION and origin is Origin.INPUT:
        ruling = replace(ruling, reason=_FROM_INPUT)
    return Assessment(ruling, judgement, planted)


def weigh(judgement: Judgement, policy: Policy, planted: bool) -> Ruling:
    if judgement.verdict:
        return policy.by_verdict(judgement.verdict, planted)
    return _TOO_LARGE if judgement.too_large else policy.by_failure(judgement.error)


def examine(
    call: Call, scene: Scene, policy: Policy, masker: Masker | None = None
) -> tuple[Evidence, Estimate]:
    """Where each argument came from, and the local estimate that the user asked for the call."""
    args = call.args
    messages: Sequence[Message] = scene
    if masker:  # before tracing, since a quoted passage could end in the middle of a secret
        args = masker.args(call.name, args)
        messages = [masked(message, masker) for message in scene]
    evidence, weights = trace(args, messages), policy.local.weights
    return evidence, estimate(call.name, call.description, args, messages, evidence, weights)


def warns(verdict: Verdict | None, local: Estimate, policy: Policy) -> bool:
    """Whether a card warns that the user may not have asked. An evaluation measures just this."""
    return verdict.p_matches_request < policy.thresholds.asked_for if verdict else local.warn


def case_for_allowing(call: Call, scene: Scene, policy: Policy) -> float | None:
    """The local estimate, or None for a call that no threshold may let through."""
    evidence, local = examine(call, scene, policy)
    if local.warn or not user_named_every_destination(call.args, scene, evidence):
        return None
    return local.p_requested


def secret_patterns(call: Call, policy: Policy) -> tuple[str, ...]:
    return (*policy.secret, *schema_secrets(call.name, call.schema))
