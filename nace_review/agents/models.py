from __future__ import annotations

from functools import lru_cache
from typing import Any

from django.contrib.auth.models import Group
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from gate.core.policy import Policy
from gate.core.text import storable
from gate.core.values import digest
from nace_review.errors import Conflict
from nace_review.fields import ExactJSON, UntrustedText

INPUT = "(input)"  # stands for a tool's name, in patterns for what an input schema marks secret


class AgentKind(models.TextChoices):
    GRAPH = "graph", "A graph or function from the agents folder"
    MADE = "made", "Made here, from a model and MCP servers"
    FRONT_DESK = "front_desk", "A front desk, which sends requests to other agents"
    EXAMPLE = "example", "The bundled example"
    OUTSIDE = "outside", "An outside process"


class PresentAgents(models.Manager["Agent"]):
    def get_queryset(self) -> models.QuerySet[Agent]:
        return super().get_queryset().filter(removed=False)


class Agent(models.Model):
    slug = models.SlugField(max_length=100, db_index=False)
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    kind = models.CharField(max_length=20, choices=AgentKind, default=AgentKind.GRAPH)
    # Its name in `folders`. An agent without code only borrows that project's env file.
    project = models.TextField(blank=True, db_default="", default="", editable=False)
    graph = models.CharField(max_length=200, blank=True, help_text="Its key in langgraph.json.")
    enabled = models.BooleanField(
        default=True, help_text="A disabled agent starts no runs. Its waiting runs can still end."
    )
    disabled_by = models.CharField(max_length=150, blank=True, editable=False)
    removed = models.BooleanField(default=False, editable=False)  # deleted, but for its history
    policy = models.ForeignKey(
        "PolicyVersion", models.PROTECT, null=True, editable=False, related_name="+", db_index=False
    )
    reviewer_groups = models.ManyToManyField(
        Group, blank=True, related_name="+", help_text="With none, every reviewer may decide."
    )
    forbid_self_approval = models.BooleanField(
        default=False, help_text="Whoever started a run may not approve or edit its calls."
    )
    max_seconds = models.PositiveIntegerField(
        default=3600,
        validators=[MinValueValidator(1)],
        help_text="How long a run may work. Time spent waiting for a person does not count.",
    )
    max_steps = models.PositiveIntegerField(
        default=1000, validators=[MinValueValidator(1)], help_text="Graph steps in one run."
    )
    blueprint = ExactJSON(null=True, editable=False)  # a blueprint.Blueprint, if it was made here
    confirmed = ExactJSON(default=dict, editable=False)  # each MCP tool's accepted fingerprint
    input_schema = ExactJSON(null=True, editable=False)
    context_schema = ExactJSON(null=True, editable=False)
    needs_context = models.BooleanField(default=False, editable=False)  # or its factory fails
    load_error = UntrustedText(blank=True, editable=False)
    # When this changes, workers start a new process for new runs.
    deployment = models.PositiveIntegerField(default=0, editable=False)
    version = models.TextField(blank=True, db_default="", default="", editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    objects = PresentAgents()
    with_removed = models.Manager["Agent"]()

    class Meta:
        ordering = ["slug"]
        constraints = [
            models.UniqueConstraint(fields=["slug"], condition=Q(removed=False), name="agent_slug")
        ]

    def __str__(self) -> str:
        return self.name

    def require_enabled(self) -> None:
        if not self.enabled or self.removed:
            raise Conflict(f"The agent {self.slug} is disabled.")

    @property
    def shown_project(self) -> str:
        return self.project if self.kind == AgentKind.GRAPH else ""

    @property
    def current_tools(self) -> models.QuerySet[Tool]:
        return self.tools.filter(gone=False)

    @property
    def live_policy(self) -> Policy:
        return self.policy.content if self.policy else Policy()

    @property
    def policy_number(self) -> int:
        return self.policy.number if self.policy else 0


class PolicyVersion(models.Model):
    """Never changed: a change is a new version."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    document = models.TextField()  # a gate.core.policy.Policy, as JSON
    author = models.CharField(max_length=150)
    note = UntrustedText(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="policy_number")]

    def __str__(self) -> str:
        return f"version {self.number}"

    @property
    def content(self) -> Policy:
        return read_policy(self.document)


@lru_cache(maxsize=256)
def read_policy(document: str | None) -> Policy:
    return Policy.from_stored(document) if document else Policy()


class FormerSecret(models.Model):
    """A pattern that a policy or a schema no longer has. Threads from before then keep it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    pattern = UntrustedText()
    until = models.DateTimeField(default=timezone.now)


class Tool(models.Model):
    """A tool as last seen: found in the agent's graph, or learnt from a call."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="tools", db_index=False)
    name = UntrustedText()
    description = UntrustedText(blank=True)
    schema = ExactJSON(default=dict)
    read_only_hint = models.BooleanField(default=False)  # what its own metadata says
    in_graph = models.BooleanField(default=False)  # found there by the latest inspection
    gone = models.BooleanField(default=False, db_default=False)  # the agent no longer has it
    from_server = models.BooleanField(default=False)  # an MCP server wrote its description
    suggests_read_only = models.BooleanField(default=False)  # on that server's word alone

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="tool_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.description, self.schema)

    @property
    def awaits_confirmation(self) -> bool:
        return self.from_server and self.agent.confirmed.get(self.name) != self.fingerprint


def fingerprint(description: str, schema: Any) -> str:
    """Of all that a tool tells a model about itself, besides its name."""
    return digest(storable(description), schema)


class Inspection(models.Model):
    """The latest loading of an agent. Apart from its row, which every attempt of a run reads."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True)
    at = models.DateTimeField(auto_now=True)
    deployment = models.PositiveIntegerField(default=0)  # the agent's, as this began
    outline = ExactJSON(null=True)
    warnings = ExactJSON(default=list)
    offered = ExactJSON(null=True)  # the names of all the tools of each MCP server, by its place


class Subject(models.TextChoices):
    SETTINGS = "settings"
    POLICY = "policy"
    INTENT = "intent"


class ProposedChange(models.Model):
    """A page as a developer filled it in, for an operator to accept."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="proposed", db_index=False)
    author = models.CharField(max_length=150)
    subject = models.TextField(choices=Subject, default=Subject.SETTINGS)
    name = models.TextField(blank=True, default="")  # of the intent
    posted = ExactJSON()  # what the subject's page needs to show it again
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "author", "subject", "name"], name="one_proposal_each"
            )
        ]

    def __str__(self) -> str:
        subject = f"{self.subject} {self.name}".strip()
        return f"a change to the {subject} of {self.agent.name}"

    def get_absolute_url(self) -> str:
        if self.subject == Subject.SETTINGS:
            return reverse("admin:agents_agent_change", args=[self.agent_id])
        page = "policies:edit" if self.subject == Subject.POLICY else "front_desk:intent"
        return reverse(page, args=[self.agent.slug], query={"proposal": self.pk})


class ProposalAnswer(models.Model):
    """What an operator made of a proposed change. Its author sees it until they dismiss it."""

    author = models.CharField(max_length=150, db_index=True)
    accepted = models.BooleanField()
    text = UntrustedText()

    class Meta:
        ordering = ["-id"]
