"""Has a second judge score recorded calls. It rules on nothing, and no call waits for it."""

from __future__ import annotations

import logging
import time
from dataclasses import replace

from django.db.models import Exists, OuterRef

from gate.core.messages import Message
from gate.core.modes import Mode, finish
from gate.core.policy import Policy
from gate.core.ruling import rule
from gate.core.scene import Scene
from gate.core.verdict import Basis, Judgement
from gate.errors import GateError
from gate.judges.case import LiveCase
from gate.judges.evaluation.records import Record
from gate.judges.judge import Judge
from gate.judges.other_models import judge_from
from gate.judges.settings import SHADOW, judge_name
from nace_review import db
from nace_review.judging import labels
from nace_review.judging.models import ShadowScore
from nace_review.ledger.models import Call
from nace_review.reports.listing import LEDGERS_OWN

log = logging.getLogger(__name__)

LATEST = 200  # calls. A judge that falls further behind scores a sample.
PAUSE = 5  # seconds, when there is nothing to score or the judge has failed


def start() -> None:
    if judge_name(SHADOW):
        db.in_background(_keep_scoring)


def _keep_scoring() -> None:
    try:
        judge = judge_from(SHADOW)
    except GateError as error:
        log.error("There is no shadow judge. %s", error)
        return
    while judge:
        try:
            if score_next(judge):
                continue
        except db.Unreachable:
            pass
        except Exception:
            log.exception("The shadow judge could not score a call")
        time.sleep(PAUSE)


def score_next(judge: Judge) -> bool:
    """Whether it gave a verdict on one more call."""
    if (claimed := db.call(_claim, judge.name)) is None:
        return False
    score, record, policy = claimed
    case = LiveCase(Mode.BLOCKING, Scene(record.messages), judge)
    ruling = finish(rule(record.call, policy, case))
    judgement = case.judgement or Judgement()
    score.ruling, score.error = ruling.action, judgement.error
    if verdict := judgement.verdict:
        score.verdict = verdict.to_json()
        score.warn = verdict.p_matches_request < policy.thresholds.asked_for
    db.call(score.save)
    return not judgement.error


def _claim(judge: str) -> tuple[ShadowScore, Record, Policy] | None:
    """The newest call that no rule settled. The row keeps other processes off it."""
    calls = Call.objects.filter(
        ~Exists(ShadowScore.objects.filter(call=OuterRef("id"), judge=judge)),
        id__in=Call.objects.order_by("-id").values("id")[:LATEST],
        brief__isnull=False,
    ).exclude(basis__in=(Basis.RULE, *LEDGERS_OWN))
    if (call := calls.select_related("agent", "policy").order_by("-id").first()) is None:
        return None
    score, ours = ShadowScore.objects.get_or_create(call=call, judge=judge)
    if not ours:
        return None
    record = next(labels.records_in(call.agent, Call.objects.filter(id=call.id)))
    images = Message("tool", "", images=labels.screenshots_of(call))
    messages = [message for message in record.messages if not message.images]
    record = replace(record, messages=[*messages, images] if images.images else messages)
    return score, record, call.policy.content if call.policy else Policy()
