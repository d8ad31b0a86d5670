"""The deployment's judge, and whether it is failing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db.models import Q

from gate.drex.classifier import NaceClassifier
from gate.drex.hosts import drex_is_on
from gate.judge import Judge
from nace_review.runs.models import Call
from nace_review.runs.turns import Turns


@cache
def configured_judge() -> Judge | None:
    """None: the gate is keyless."""
    return Judge(NaceClassifier()) if drex_is_on() else None


@cache
def shared_judge() -> Judge | None:
    """The configured judge, taking turns with every other process on this database."""
    judge = configured_judge()
    return judge and replace(judge, turn=Turns(settings.JUDGE_CONCURRENCY).take)


@dataclass(frozen=True)
class Trouble:
    cause: str
    at: datetime


def judge_trouble() -> Trouble | None:
    """Why the judge failed, if it did on the last call that it was given."""
    if not drex_is_on():
        return None
    judged = Call.objects.filter(Q(risk__isnull=False) | Q(basis="judge_failed"))
    cause, at = judged.order_by("-id").values_list("judge_error", "created_at").first() or (
        "",
        None,
    )
    return Trouble(cause, at) if cause and at else None
