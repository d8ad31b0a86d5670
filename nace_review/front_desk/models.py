"""What a front desk knows, and what it made of each request."""

from __future__ import annotations

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from nace_review.agents.models import Agent
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.runs.models import Run, Thread


class Intent(models.Model):
    desk = models.ForeignKey(Agent, models.CASCADE, related_name="intents", db_index=False)
    name = models.SlugField(max_length=100, db_index=False)
    description = UntrustedText(blank=True)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+", db_index=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["desk", "name"], name="intent_name")]


class Example(models.Model):
    desk = models.ForeignKey(Agent, models.CASCADE, related_name="examples")
    intent = models.ForeignKey(Intent, models.CASCADE, null=True)  # none: it is out of scope
    text = UntrustedText()
    live = models.BooleanField(default=True)  # an answer from the inbox waits for a training
    answered_by = models.TextField(blank=True)
    thread = models.ForeignKey(Thread, models.CASCADE, null=True, related_name="+")  # of an answer

    class Meta:
        ordering = ["id"]


class Training(models.Model):
    """One that was promoted."""

    desk = models.ForeignKey(Agent, models.CASCADE, related_name="trainings", db_index=False)
    number = models.PositiveIntegerField()
    artifact = ExactJSON()  # its figures, and none of its examples
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["desk", "number"], name="training_number")]


class Routing(models.Model):
    """A run's request in clauses. They are kept as places in its input, which retention removes."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True)
    clauses = ExactJSON()  # each a gate.intents.Clause, without its text
    dispatched = models.BooleanField(default=False)
    waiting = models.BooleanField(default=False)  # for its children
    held = ArrayField(models.UUIDField(), null=True)  # their calls, as its client last heard

    class Meta:
        indexes = [models.Index(fields=["run"], condition=Q(waiting=True), name="routing_waiting")]


class Child(models.Model):
    routing = models.ForeignKey(Routing, models.CASCADE, related_name="children", db_index=False)
    intent = models.TextField()
    run = models.OneToOneField(Run, models.SET_NULL, null=True, related_name="as_child")
    refusal = UntrustedText(blank=True)  # why there is no run

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["routing", "intent"], name="one_child")]
