"""What only the Agent Server protocol has."""

from __future__ import annotations

from django.conf import settings
from django.db import models
from django.utils.timezone import now

from nace_review.agents.models import Agent
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.runs.models import UNCHECKED, new_id


class Settings(models.Model):
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    version = models.PositiveIntegerField(default=1)
    name = models.TextField()
    description = UntrustedText(null=True)
    config = models.JSONField(default=dict)
    context = models.JSONField(default=dict)
    metadata = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=now)

    class Meta:
        abstract = True


class Assistant(Settings):
    """An agent with a config and a context. Each agent also has a default one, with no row."""

    id = models.TextField(primary_key=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    project = UntrustedText(null=True)  # whose `auth` let in the end user who made it
    end_user = UntrustedText(null=True)  # their identity
    updated_at = models.DateTimeField(default=now)


class AssistantVersion(Settings):
    assistant = models.ForeignKey(Assistant, models.CASCADE, related_name="versions")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["assistant", "version"], name="assistant_version")
        ]


class Cron(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    project = UntrustedText(null=True)  # whose `auth` let in the end user who made it
    end_user = UntrustedText(null=True)  # their identity
    metadata = models.JSONField(default=dict)
    schedule = models.TextField()
    timezone = UntrustedText(null=True)
    end_time = models.DateTimeField(null=True)
    enabled = models.BooleanField(default=True)
    next_run_date = models.DateTimeField(null=True, db_index=True)  # none if it is off or has ended
    error = UntrustedText(null=True)  # why it started no run the last time
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    # Its runs. They are started for a member of staff, or for an end user.
    assistant_id = models.TextField()
    thread_id = UntrustedText(null=True)
    payload = ExactJSON(default=dict)
    starter = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    runs_as = ExactJSON(null=True)  # in the form of a run's `end_user`
