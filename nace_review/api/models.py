"""What only the Agent Server protocol has."""

from __future__ import annotations

from django.conf import settings
from django.db import models
from django.utils import timezone

from nace_review.agents.models import Agent
from nace_review.fields import UntrustedText
from nace_review.runs.models import UNCHECKED


class Settings(models.Model):
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    version = models.PositiveIntegerField(default=1)
    name = models.TextField()
    description = UntrustedText(null=True)
    config = models.JSONField(default=dict)
    context = models.JSONField(default=dict)
    metadata = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class Assistant(Settings):
    """An agent with a config and a context. Each agent also has a default one, with no row."""

    id = models.TextField(primary_key=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    updated_at = models.DateTimeField(default=timezone.now)


class AssistantVersion(Settings):
    assistant = models.ForeignKey(Assistant, models.CASCADE, related_name="versions")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["assistant", "version"], name="assistant_version")
        ]
