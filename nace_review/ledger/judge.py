"""The deployment's judge, and whether it is failing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db.models import Q

from gate.drex.classifier import NaceClassifier
from gate.drex.hosts import drex_is_on
from gate.judges.judge import Judge
from nace_review.ledger.judge_slots import JudgeSlots
from nace_review.ledger.models import Judgement


@cache
def configured_judge() -> Judge | None:
    """None: the gate is keyless."""
    return Judge(NaceClassifier()) if drex_is_on() else None


@cache
def shared_judge() -> Judge | None:
    """The configured judge, under a limit on requests that all processes share."""
    judge = configured_judge()
    return judge and replace(judge, slot=JudgeSlots(settings.JUDGE_CONCURRENCY).take)


@dataclass(frozen=True)
class Trouble:
    cause: str
    at: datetime


def judge_trouble() -> Trouble | None:
    """Why the judge failed, if it did on the last call that it was given."""
    if not drex_is_on():
        return None
    judged = Judgement.objects.filter(Q(risk__isnull=False) | Q(call__basis="judge_failed"))
    last = judged.order_by("-call").values_list("error", "call__created_at").first()
    return Trouble(*last) if last and last[0] else None
