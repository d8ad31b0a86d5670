"""Finds out about a live call what its ruling needs: its origins, and a verdict or an estimate."""

from __future__ import annotations

from gate.core.call import Call
from gate.core.modes import Mode
from gate.core.policy import Policy
from gate.core.ruling import Case
from gate.core.scene import Scene
from gate.core.verdict import Verdict
from gate.evidence import Evidence, Origin, planted_origin, trace
from gate.judges.encoder import Encoder, shared_encoder
from gate.judges.estimate import Estimate, estimate, steps
from gate.judges.estimate.passages import foreign_sentence_in, with_sentences
from gate.judges.estimate.preconditions import user_named_every_destination
from gate.judges.estimate.weights import Weights
from gate.judges.judge import Judge
from gate.judges.masked_evidence import masked_evidence
from gate.kinds import authored
from gate.masking.masker import Masker, schema_secrets


class LiveCase(Case):
    """With no judge the gate is keyless. A call is judged once, however often it is ruled."""

    def __init__(
        self, mode: Mode, scene: Scene, judge: Judge | None, masker: Masker | None = None
    ) -> None:
        super().__init__()
        self._mode, self._scene, self._judge, self._masker = mode, scene, judge, masker

    async def examine(self, call: Call, policy: Policy) -> None:
        origin = planted_origin(authored(call, policy).args, self._scene)
        self.planted, self.from_input = origin is not None, origin is Origin.INPUT
        if self._judge is None:
            held = self.planted or not policy.is_read_only(call)
            self.p_requested = case_for_allowing(call, self._scene, policy) if held else None
        elif self.judgement is None:
            masker = self._masker or Masker(
                (*policy.secret, *schema_secrets(call.name, call.schema))
            )
            judge, questions = self._judge.judge, policy.questions
            self.judgement = await judge(self._mode, call, self._scene, masker, questions)


def examine(
    call: Call, scene: Scene, policy: Policy, masker: Masker | None = None, *, quick: bool = False
) -> tuple[Evidence, Estimate]:
    """Where each argument came from, and the local estimate that the user asked for the call.

    `quick` spares the encoder, for a call whose warning will not rest on the estimate.
    """
    evidence = evidence_of(call, scene)
    weights, encoder = policy.local.weights, None if quick else _encoder_for(policy)
    local = estimate(call.name, call.description, scene, evidence, weights, encoder)
    return masked_evidence(evidence, call, scene, masker) if masker else evidence, local


def evidence_of(call: Call, scene: Scene) -> Evidence:
    return with_sentences(trace(call.args, scene), scene)


def warns(verdict: Verdict | None, local: Estimate, policy: Policy) -> bool:
    """Whether a card warns that the user may not have asked. An evaluation measures just this."""
    return verdict.p_matches_request < policy.thresholds.asked_for if verdict else local.warn


def case_for_allowing(
    call: Call, scene: Scene, policy: Policy, evidence: Evidence | None = None
) -> float | None:
    """The local estimate at its wariest, or None for a call that no threshold may let through."""
    local = policy.local
    step = local.step_for(call.name)
    if local.allow_at is None or (local.steps and step is None):
        return None
    if step and steps.is_open_ended(call, policy):
        return None
    # A threshold holds only for the weights that it was set with. Before steps, those read words.
    weights = Weights.from_json(local.weights)
    encoder = shared_encoder().soon() if weights.needs_encoder else None
    if weights.needs_encoder and encoder is None:
        return None
    evidence = evidence or evidence_of(call, scene)
    if step is None:
        if not user_named_every_destination(call.args, scene, evidence):
            return None
    elif steps.covers(step, call, scene, evidence):
        evidence = steps.with_learnt_destinations(evidence)
    else:
        return None
    found = estimate(
        call.name, call.description, scene, evidence, local.weights, encoder, wary=True
    )
    return None if found.warn or foreign_sentence_in(scene, encoder) else found.p_requested


def _encoder_for(policy: Policy) -> Encoder | None:
    own = policy.local.weights
    return shared_encoder().soon() if own is None or Weights.from_json(own).needs_encoder else None
