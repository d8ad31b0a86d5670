"""The state machine's rows. Only `runs.actions` changes them."""

from __future__ import annotations

from typing import Any

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from uuid_utils.compat import uuid7

from gate.ledger import CLEARED, Execution, Status
from gate.values import same
from gate.verdict import Action, Basis
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.fields import ExactJSON, UntrustedText


def new_id() -> Any:
    """Ids sort by time, so an index on the id also orders by age."""
    return uuid7()


def _choices(kind: Any) -> list[tuple[str, str]]:
    return [(each.value, each.value.replace("_", " ")) for each in kind]


# Agents and policy versions are never deleted. A constraint would have every run lock their rows.
_UNCHECKED: dict[str, Any] = {
    "on_delete": models.DO_NOTHING,
    "db_constraint": False,
    "db_index": False,
}


class RunStatus(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING)


class Thread(models.Model):
    id = models.TextField(primary_key=True)  # also the checkpointer's thread_id
    agent = models.ForeignKey(Agent, related_name="threads", **_UNCHECKED)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **_UNCHECKED)
    created_at = models.DateTimeField(default=timezone.now)
    purged_at = models.DateTimeField(null=True)  # retention removed its content


class Run(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, related_name="runs", **_UNCHECKED)
    thread = models.ForeignKey(Thread, models.PROTECT, related_name="runs", db_index=False)
    status = models.TextField(choices=RunStatus, default=RunStatus.QUEUED)
    outside = models.BooleanField(default=False)  # a process of its own runs it, not a worker
    lapsed = models.BooleanField(default=False)  # it failed only because that process fell silent
    input = ExactJSON(null=True)
    context = ExactJSON(null=True)  # the graph's runtime context
    said = ExactJSON(default=list)  # the person's own words in the input
    output = ExactJSON(null=True)
    error = UntrustedText(blank=True)
    traceback = UntrustedText(blank=True)  # for developers only
    starter = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **_UNCHECKED)
    started_by = models.TextField(blank=True)
    idempotency_key = UntrustedText(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    queued_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    retried_at = models.DateTimeField(null=True)
    restored_at = models.DateTimeField(null=True)  # from a backup in which it was unfinished

    # A thread has one active run, so the run's lease is the thread's.
    lease = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    nudged = models.BooleanField(default=False)  # an answer came since the lease was taken
    legs = models.IntegerField(default=0)  # how often a worker has taken it up
    crashes = models.IntegerField(default=0)  # legs in a row that were cut off
    steps = models.IntegerField(default=0)
    worked_seconds = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(status__in=RunStatus.values), name="run_status"),
            models.UniqueConstraint(
                fields=["thread"], condition=Q(status__in=ACTIVE), name="one_active_run"
            ),
            models.UniqueConstraint(
                fields=["started_by", "idempotency_key"],
                condition=Q(idempotency_key__isnull=False),
                name="run_idempotency",
            ),
        ]
        indexes = [
            models.Index(fields=["thread", "id"], name="run_by_thread"),
            models.Index(fields=["agent", "id"], name="run_by_agent"),
            models.Index(fields=["queued_at"], condition=Q(status="queued"), name="run_queued"),
            models.Index(fields=["id"], condition=Q(lease_until__isnull=False), name="run_leased"),
            models.Index(
                fields=["finished_at"], condition=Q(finished_at__isnull=False), name="run_ended"
            ),
        ]

    @property
    def active(self) -> bool:
        return self.status in ACTIVE


class InterruptStatus(models.TextChoices):
    PENDING = "pending"
    ANSWERED = "answered"
    CANCELLED = "cancelled"


class Interrupt(models.Model):
    """A pause that a graph raised by itself. One that asks about tool calls is shown as cards."""

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, related_name="interrupts")
    agent = models.ForeignKey(Agent, related_name="+", **_UNCHECKED)
    key = UntrustedText()  # LangGraph's id
    kind = models.TextField()  # a gate.interrupts.Kind
    carded = models.BooleanField(default=False)
    value = ExactJSON(null=True)
    response_schema = ExactJSON(null=True)
    error = UntrustedText(blank=True)  # why the graph did not take the previous answer
    status = models.TextField(choices=InterruptStatus, default=InterruptStatus.PENDING)
    answer = ExactJSON(null=True)
    answered_by = models.TextField(blank=True)
    answered_at = models.DateTimeField(null=True)
    used = models.BooleanField(default=False)  # the graph has moved past it
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "key"], condition=Q(used=False), name="one_open_interrupt"
            )
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(status="pending"), name="interrupt_pending")
        ]


class Mark(models.TextChoices):
    """An operator's later view of a ruling."""

    SAMPLED = "sampled", "waiting for a look"
    RIGHT = "right"
    WRONG = "wrong"


# Calls whose fate may settle a like call. Naming `execution` here would slow each start and finish.
_SETTLED = ["rejected", "expired", "blocked", "approved", "edited"]
PRECEDENT = Q(status__in=_SETTLED) & ~Q(basis="repeat")


class Call(models.Model):
    """A line of the ledger. `args` and `edited_args` are real: `runs.masking` hides secrets."""

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    agent = models.ForeignKey(Agent, related_name="calls", **_UNCHECKED)
    key = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    name = UntrustedText()
    tool_call_id = UntrustedText(null=True)
    args = ExactJSON(default=dict)
    likeness = models.TextField(blank=True)  # a digest of the name and the arguments
    secret = ExactJSON(default=list)  # patterns for gate.secrets.Masker
    search = UntrustedText(blank=True)  # the start of the masked arguments, as text
    read_only = models.BooleanField(default=False)  # by the tool's own metadata
    tool_version = models.TextField(blank=True)  # a digest of its code and wording
    via = UntrustedText(blank=True)
    step = UntrustedText(blank=True)
    in_place = models.BooleanField(default=False)
    # The earlier line for the same call, if this one asks about it again.
    follows = models.ForeignKey("self", null=True, related_name="+", **_UNCHECKED)
    interrupt = models.ForeignKey(Interrupt, null=True, related_name="cards", **_UNCHECKED)
    choices = ExactJSON(null=True)  # the decisions that the interrupt takes, if not all

    policy = models.ForeignKey(PolicyVersion, null=True, related_name="+", **_UNCHECKED)
    ruling = models.TextField(choices=_choices(Action), blank=True)  # blank if it ran ungated
    basis = models.TextField(choices=_choices(Basis))
    reason = UntrustedText(blank=True)  # of the ruling, or of what stopped the call afterwards
    verdict = ExactJSON(null=True)  # a gate.verdict.Verdict
    risk = models.FloatField(null=True)
    judge_error = UntrustedText(blank=True)
    planted = models.BooleanField(null=True)
    p_requested = models.FloatField(null=True)  # the local estimate, for held and blocked calls
    warn = models.BooleanField(default=False)
    concern = models.FloatField(default=0)  # orders the queue: the risk, or else 1 - p_requested

    status = models.TextField(choices=_choices(Status))
    deadline = models.DateTimeField(null=True)
    decided_by = models.TextField(blank=True)  # a name, which outlasts its account
    decided_at = models.DateTimeField(null=True)
    message = UntrustedText(blank=True)  # the reviewer's
    edited_args = ExactJSON(null=True)
    # An edit that the tool refused, so that the card is pending again: {"by", "args", "message",
    # "faults"}, with the faults by dotted path, such as `args.amount`.
    returned = ExactJSON(null=True)

    execution = models.TextField(choices=_choices(Execution), default=Execution.NOT_RUN.value)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    result = ExactJSON(null=True)  # {"text", "images"}: the result or the error, for people
    outcome = models.BinaryField(null=True)  # the same, for a replay
    abandoned = models.BooleanField(default=False)  # the work that made it failed afterwards

    marked = models.TextField(choices=Mark, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "key"], name="one_line_a_call"),
            models.CheckConstraint(
                condition=Q(status__in=[each.value for each in Status]), name="call_status"
            ),
            models.CheckConstraint(
                condition=Q(execution__in=["not_run", "suspended", "unknown"])
                | Q(status__in=sorted(each.value for each in (*CLEARED, Status.UNGATED))),
                name="runs_only_if_cleared",
            ),
            models.CheckConstraint(
                condition=~Q(status="pending") | Q(deadline__isnull=False), name="held_until"
            ),
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(status="pending"), name="pending_by_age"),
            models.Index(fields=["deadline"], condition=Q(status="pending"), name="pending_due"),
            models.Index(
                F("concern").desc(), "id", condition=Q(status="pending"), name="pending_by_concern"
            ),
            models.Index(
                fields=["id"],
                condition=Q(risk__isnull=False) | Q(basis="judge_failed"),
                name="call_judged",
            ),
            models.Index(
                fields=["agent", "name", "id"], condition=Q(decided_by__gt=""), name="call_decided"
            ),
            models.Index(
                fields=["marked", "id", "agent"], condition=Q(marked__gt=""), name="call_marked"
            ),
            # An outside process's run may have millions of calls, and each new one asks for these.
            models.Index(fields=["run", "likeness"], condition=PRECEDENT, name="call_precedent"),
            models.Index(fields=["run", "likeness", "id"], name="call_alike"),
            models.Index(
                fields=["run", "name"], condition=Q(abandoned=True), name="call_abandoned"
            ),
            models.Index(fields=["run", "id"], condition=~Q(secret=[]), name="call_with_secrets"),
        ]

    @property
    def final_args(self) -> dict[str, Any]:
        """What the tool gets: a reviewer's edit, if there is one."""
        args: dict[str, Any] = self.args if self.edited_args is None else self.edited_args
        return args

    @property
    def changed_args(self) -> dict[str, Any]:
        """Those that a reviewer's edit gave another value."""
        edited = self.edited_args or {}
        return {name: v for name, v in edited.items() if not same(v, self.args.get(name, ...))}


class Brief(models.Model):
    """What a person needs beside a call, as it stood when the call was made. Secrets are masked."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="brief")
    description = UntrustedText(blank=True)
    schema = ExactJSON(default=dict)
    original_request = ExactJSON(default=str)
    latest_request = ExactJSON(default=str)
    conversation = ExactJSON(default=list)  # the latest gate.messages.Message, as JSON
    earlier_messages = models.BooleanField(default=False)  # there were more before those
    images = ExactJSON(default=list)  # digests of the thread's blobs, oldest first
    sent = ExactJSON(null=True)  # the state that the judge got
    notes = ExactJSON(default=list)  # what the judge did not get to see
    evidence = ExactJSON(null=True)  # a gate.evidence.Evidence, for held and blocked calls
    reasons = ExactJSON(default=list)  # of the local estimate


class ResultIndex(models.Model):
    """Finds the results that may hold a destination, among an outside process's millions."""

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="+")
    terms = ArrayField(models.IntegerField())  # see gate.evidence.terms

    class Meta:
        indexes = [GinIndex(fields=["terms"], name="result_terms")]


class Line(models.Model):
    """A message that a run added to its thread."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="lines")
    thread = models.ForeignKey(Thread, related_name="+", **_UNCHECKED)
    key = models.TextField()
    message = ExactJSON()  # a gate.messages.Message as JSON, not masked
    images = ExactJSON(default=list)
    model = UntrustedText(blank=True)  # that wrote it
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["thread", "key"], name="one_line_a_message")]


class Blob(models.Model):
    """An image or a long text, once for its thread, however many checkpoints and cards show it."""

    pk = models.CompositePrimaryKey("thread_id", "digest")
    thread = models.ForeignKey(Thread, related_name="+", **_UNCHECKED)
    digest = models.TextField()
    data = models.BinaryField()
