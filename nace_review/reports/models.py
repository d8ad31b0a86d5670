"""What history keeps beside the ledger, so that recording a call pays for none of it."""

from __future__ import annotations

from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Q

from nace_review.agents.models import Agent
from nace_review.runs.models import UNCHECKED


class Stage(models.IntegerChoices):
    PENDING = 0
    OPEN = 1  # its status or execution may still change
    OVER = 2


class Listing(models.Model):
    """A narrow, well-indexed copy of a call. Its fields have the names that `Filters` uses."""

    id = models.UUIDField(primary_key=True)
    created_at = models.DateTimeField()
    risk = models.FloatField(null=True)
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    starter = models.IntegerField(null=True)
    stage = models.SmallIntegerField(choices=Stage)
    name = models.TextField()
    status = models.TextField()
    execution = models.TextField()
    decided_by = models.TextField()
    words = SearchVectorField()

    class Meta:
        indexes = [
            models.Index(fields=["agent", "id"], name="listing_agent"),
            models.Index(fields=["starter"], name="listing_starter"),
            models.Index(fields=["name", "id"], name="listing_name"),
            models.Index(fields=["decided_by"], name="listing_decided_by"),
            models.Index(fields=["status", "risk"], name="listing_status"),
            models.Index(fields=["execution", "status"], name="listing_execution"),
            models.Index(fields=["risk"], condition=Q(risk__isnull=False), name="listing_risk"),
            models.Index(fields=["stage", "id"], condition=Q(stage__lt=2), name="listing_open"),
            GinIndex(fields=["words"], name="listing_words"),
        ]


class Tally(models.Model):
    """How often something happened in one span of time. `queries.sql` names the measures."""

    pk = models.CompositePrimaryKey("span", "start", "agent_id", "measure", "label", "outcome")
    span = models.TextField()  # "minute", "quarter" (of an hour) or "day" (in UTC)
    start = models.DateTimeField()
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    measure = models.TextField()
    label = models.TextField()
    outcome = models.TextField()
    count = models.BigIntegerField()
    total = models.FloatField()  # of seconds, milliseconds or tokens


class Progress(models.Model):
    """How far a pass over the ledger has got."""

    name = models.TextField(primary_key=True)
    position = models.UUIDField()
