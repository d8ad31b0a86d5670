"""What is kept beside a call, and read less often than it."""

from __future__ import annotations

from dataclasses import fields

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils import timezone

from gate.core.verdict import DREX, Verdict
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.ledger.models.calls import Call


class Judgement(models.Model):
    """What the judge said about a call: the fields of a `Verdict`, or else an error."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="judgement")
    risk = models.FloatField(null=True)
    p_destructive = models.FloatField(null=True)
    p_matches_request = models.FloatField(null=True)
    risk_levels = ArrayField(models.FloatField(), default=list)
    extra = ExactJSON(default=dict)
    model = UntrustedText(blank=True)
    request_id = UntrustedText(null=True)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    milliseconds = models.FloatField(default=0)
    unseen = models.TextField(blank=True)
    judge = models.TextField(default=DREX, db_default=DREX)
    error = UntrustedText(blank=True)

    @property
    def verdict(self) -> Verdict | None:
        values = {field.name: getattr(self, field.name) for field in fields(Verdict)}
        return None if self.risk is None else Verdict.from_json(values)


class Result(models.Model):
    """How a call's tool ended, or paused."""

    call = models.OneToOneField(
        Call, models.CASCADE, primary_key=True, related_name="stored_result"
    )
    created_at = models.DateTimeField(default=timezone.now)
    shown = ExactJSON(null=True)  # {"text", "images"}: the result or the error, for people
    outcome = models.BinaryField(null=True)  # the same, for a replay
    terms = ArrayField(models.IntegerField(), null=True)  # to search an outside process's results

    class Meta:
        indexes = [
            GinIndex(fields=["terms"], condition=Q(terms__isnull=False), name="result_terms")
        ]


class Brief(models.Model):
    """What a person needs beside a call, as it stood when the call was made. Secrets are masked."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="brief")
    description = UntrustedText(blank=True)
    schema = ExactJSON(default=dict)
    original_request = ExactJSON(default=str)
    latest_request = ExactJSON(default=str)
    conversation = ExactJSON(default=list)  # the latest gate.core.messages.Message, as JSON
    earlier_messages = models.BooleanField(default=False)  # there were more before those
    images = ExactJSON(default=list)  # digests of the thread's blobs, oldest first
    sent = ExactJSON(null=True)  # the state that the judge got
    notes = ExactJSON(default=list)  # what the judge did not get to see
    evidence = ExactJSON(null=True)  # a gate.evidence.Evidence, for held and blocked calls
    reasons = ExactJSON(default=list)  # of the local estimate
    seen = ExactJSON(null=True)  # what its kind found in the conversation, such as a page's element
