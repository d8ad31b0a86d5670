"""The deployment's judge, and whether it is failing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db.models import Q

from gate.judges.encoder import shared_encoder
from gate.judges.judge import Judge
from gate.judges.other_models import judge_from
from gate.judges.settings import judge_name
from nace_review.ledger.judge_slots import JudgeSlots
from nace_review.ledger.models import Judgement


@cache
def configured_judge() -> Judge | None:
    """None: the gate is keyless."""
    return judge_from()


@cache
def shared_judge() -> Judge | None:
    """The configured judge, under a limit on requests that all processes share."""
    if (judge := configured_judge()) is None:
        shared_encoder()  # so that it has loaded by the first call
    return judge and replace(judge, slot=JudgeSlots(settings.JUDGE_CONCURRENCY).take)


@dataclass(frozen=True)
class Trouble:
    cause: str
    at: datetime


def judge_trouble() -> Trouble | None:
    """Why the judge failed, if it did on the last call that it was given."""
    if not judge_name():
        return None
    judged = Judgement.objects.filter(Q(risk__isnull=False) | Q(call__basis="judge_failed"))
    last = judged.order_by("-call").values_list("error", "call__created_at").first()
    return Trouble(*last) if last and last[0] else None
