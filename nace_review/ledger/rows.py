"""Turns a ruled call into the rows that record it."""

from __future__ import annotations

import random
from datetime import timedelta

from django.utils import timezone

from gate.core.call import Call
from gate.core.ledger import Execution, Status
from gate.core.media import scrub_media
from gate.core.messages import Message
from gate.core.ruling import Case
from gate.core.scene import Scene
from gate.core.values import as_text, clip, digest
from gate.core.verdict import Action, Basis, Judgement, Ruling
from gate.judges.case import examine, warns
from gate.kinds import authored
from gate.masking.excerpts import excerpt
from gate.masking.masker import Masker
from nace_review.ledger import models, quorums
from nace_review.ledger.situation import changes_shell, seen_by
from nace_review.runs.blobs import Blobs
from nace_review.runs.leases import Lease

STATUS = {Action.ALLOW: Status.ALLOWED, Action.ASK: Status.PENDING, Action.BLOCK: Status.BLOCKED}
SEARCHED = 2000  # characters of the arguments
MAX_REQUEST = 100_000
# How many messages, characters of each, and screenshots are kept beside a call.
ALLOWED_EXCERPT = (6, 1_000, 2)
HELD_EXCERPT = (50, 20_000, 8)


def rows_for(
    lease: Lease, call: Call, scene: Scene, case: Case, ruling: Ruling, masker: Masker, blobs: Blobs
) -> tuple[models.Call, models.Brief]:
    """Call it on a database thread, since it stores screenshots."""
    judgement, policy = case.judgement or Judgement(), lease.policy
    verdict, now, allowed = judgement.verdict, timezone.now(), ruling.action is Action.ALLOW
    row = models.Call(
        run_id=lease.run.id,
        agent_id=lease.run.agent_id,
        key=call.key,
        created_at=now,
        name=call.name,
        tool_call_id=call.model_call_id,
        args=call.args,
        likeness=call.likeness,
        search=as_text(masker.args(call.name, call.args))[:SEARCHED],
        secret=list(masker.patterns),  # after masking, which adds a mark if it met a usual name
        tool_version=call.version,
        read_only=call.read_only,
        traits=call.traits or None,
        changes_shell=changes_shell(call, policy) or None,
        via=call.via,
        step=call.step,
        in_place=call.in_place,
        ruling=ruling.action,
        basis=ruling.basis,
        reason=masker.text(ruling.reason),
        follows_id=ruling.follows,
        standing_id=ruling.follows if ruling.basis is Basis.STANDING else None,
        planted=case.planted,
        status=STATUS[ruling.action],
    )
    row._state.fields_cache.update(judgement=None, stored_result=None)  # so that none is fetched
    if verdict or judgement.error:
        row.judgement = models.Judgement(
            error=judgement.error, **verdict.to_json() if verdict else {}
        )
    if allowed and not call.agent_asks:
        row.execution, row.started_at = Execution.STARTED, now
    if call.ungated:
        row.status, row.ruling = Status.UNGATED, ""
    elif ruling.action is Action.ASK:
        row.deadline = now + timedelta(seconds=policy.deadline_seconds)
        quorums.require(row, policy.quorum(call))
    elif allowed and random.random() < policy.sample_allowed:
        row.marked = models.Mark.SAMPLED

    count, length, screenshots = ALLOWED_EXCERPT if allowed else HELD_EXCERPT
    recent = scene.recent(count + 1)
    row.turn = _turn(call, recent)
    conversation = [message.to_json() for message in excerpt(recent[-count:], masker, length)]
    brief = models.Brief(
        call_id=row.id,
        description=call.description,
        schema=call.schema,
        original_request=clip(scrub_media(masker.text(scene.original_request)), MAX_REQUEST),
        latest_request=clip(scrub_media(masker.text(scene.latest_request)), MAX_REQUEST),
        conversation=conversation,
        earlier_messages=len(recent) > count,
        images=blobs.images(scene.screenshots(screenshots)),
        sent=judgement.sent,
        notes=list(judgement.notes),
    )
    if not allowed:
        quick = bool(verdict) or (ruling.action, ruling.basis) == (Action.BLOCK, Basis.RULE)
        evidence, estimate = examine(authored(call, policy), scene, policy, masker, quick=quick)
        brief.evidence, brief.reasons = evidence.to_json(), list(estimate.reasons)
        brief.seen = masker.text(seen_by(call, policy, scene))
        row.planted = bool(evidence.planted) if row.planted is None else row.planted
        row.p_requested = estimate.p_requested
        row.warn = not call.request_unseen and warns(verdict, estimate, policy)
        row.concern = verdict.risk if verdict else 1 - estimate.p_requested
        if ruling.basis in (Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.RESTORED, Basis.LOST):
            row.concern = 1  # however harmless it was to run once
    return row, brief


def _turn(call: Call, recent: list[Message]) -> str:
    """Names the model's message that made this call, if it made others too."""
    for message in reversed(recent):
        ids = [each["id"] for each in message.tool_calls]
        if call.model_call_id and call.model_call_id in ids:
            return digest(ids) if len(ids) > 1 else ""
    return ""
