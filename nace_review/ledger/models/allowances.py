"""What is approved ahead of a call, and what calls have spent."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from nace_review.agents.models import Agent
from nace_review.fields import AnyDecimal, UntrustedText
from nace_review.ledger.models.calls import Call
from nace_review.runs.models import UNCHECKED

SPAN_WORDS = {
    "run": "for this run",
    "thread": "for this thread",
    "hour": "for an hour, in any run",
    "day": "for a day, in any run",
}


class Grant(models.Model):
    """An overruled block: the same call may be made once."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="grant")
    reviewer = models.TextField()
    likeness = models.TextField(db_index=True)
    until = models.DateTimeField()
    used_by = models.TextField(blank=True)  # the run and the key of the call that took it

    @property
    def open(self) -> bool:
        return not self.used_by and self.until > timezone.now()


class Standing(models.Model):
    """An approval that also covers like calls of its tool. Its id is the approved call's."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="gave")
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    place = models.TextField()  # the run, the thread or the agent that it holds in
    span = models.TextField()  # run, thread, hour or day
    end_user = UntrustedText(null=True)  # the identity of the only one whose calls it covers
    until = models.DateTimeField()
    tool = UntrustedText()
    tool_version = models.TextField(blank=True)
    tool_digest = models.TextField()  # of its description and schema
    when = UntrustedText(blank=True)  # a condition; with none, it covers calls of equal `likeness`
    likeness = models.TextField(blank=True)
    words = UntrustedText()  # what it covers, such as "this exact command"
    user = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    reviewer = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.TextField(blank=True)

    # Set by `standing.actions.for_showing`:
    args: Any = None  # of the approved call, masked
    uses = 0
    in_force = False

    class Meta:
        indexes = [
            models.Index(
                fields=["place", "tool", "until"],
                condition=Q(revoked_at__isnull=True),
                name="standing_in_force",
            )
        ]

    @property
    def ends(self) -> datetime | None:
        return self.until if self.span in ("hour", "day") else None

    @property
    def lasts(self) -> str:
        whose = "" if self.end_user is None else f", only for the end user {self.end_user}"
        return SPAN_WORDS[self.span] + whose

    @property
    def reason(self) -> str:
        return f"A standing approval by {self.reviewer} covers it: {self.words}, {self.lasts}."


class Spend(models.Model):
    """What a call that started added to one account of a budget. See `ledger.budgets`."""

    pk = models.CompositePrimaryKey("call_id", "account")
    call = models.ForeignKey(Call, related_name="+", **UNCHECKED)
    account = models.TextField()  # a digest
    amount = AnyDecimal()  # above zero, so that the totals order an account's rows
    total = AnyDecimal()  # of its account, up to and with it
    at = models.DateTimeField()
    rolling = models.BooleanField()  # it counts for a time, and not for a run or a thread

    class Meta:
        indexes = [
            models.Index(fields=["account", "at", "total"], name="spend_by_account"),
            models.Index(fields=["at"], condition=Q(rolling=True), name="spend_by_age"),
        ]
