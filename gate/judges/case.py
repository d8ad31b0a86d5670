"""Finds out about a live call what its ruling needs: its origins, and a verdict or an estimate."""

from __future__ import annotations

from collections.abc import Sequence

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.policy import Policy
from gate.core.ruling import Case
from gate.core.scene import Scene
from gate.core.verdict import Verdict
from gate.evidence import Evidence, Origin, planted_origin, trace
from gate.judges.estimate import Estimate, estimate
from gate.judges.estimate.preconditions import user_named_every_destination
from gate.judges.judge import Judge, masked
from gate.masking.masker import Masker, schema_secrets


class LiveCase(Case):
    """With no judge the gate is keyless. A call is judged once, however often it is ruled."""

    def __init__(
        self, mode: Mode, scene: Scene, judge: Judge | None, masker: Masker | None = None
    ) -> None:
        super().__init__()
        self._mode, self._scene, self._judge, self._masker = mode, scene, judge, masker

    async def examine(self, call: Call, policy: Policy) -> None:
        origin = planted_origin(call.args, self._scene)
        self.planted, self.from_input = origin is not None, origin is Origin.INPUT
        if self._judge is None:
            may_allow = policy.local.allow_at is not None and not policy.is_read_only(call)
            self.p_requested = case_for_allowing(call, self._scene, policy) if may_allow else None
        elif self.judgement is None:
            masker = self._masker or Masker(
                (*policy.secret, *schema_secrets(call.name, call.schema))
            )
            judge, questions = self._judge.judge, policy.questions
            self.judgement = await judge(self._mode, call, self._scene, masker, questions)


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
