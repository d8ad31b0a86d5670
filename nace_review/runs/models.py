"""Threads and runs, with their interrupts, messages and blobs."""

from __future__ import annotations

from typing import Any

from django.conf import settings
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone
from uuid_utils.compat import uuid7

from gate.core.call import NO_END_USER
from nace_review.agents.models import Agent
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.runs.outputs import Output


def new_id() -> Any:
    """Ids sort by time, so an index on the id also orders by age."""
    return uuid7()


# Agents and policy versions are never deleted. A constraint would have every run lock their rows.
UNCHECKED: dict[str, Any] = {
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
    agent = models.ForeignKey(Agent, null=True, related_name="threads", **UNCHECKED)  # until a run
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    created_at = models.DateTimeField(default=timezone.now)
    purged_at = models.DateTimeField(null=True)  # retention removed its content

    # For clients of the Agent Server protocol.
    metadata = models.JSONField(default=dict, db_default={})
    state = UntrustedText(null=True)  # its last values, as `streams.log.last_state` reads them
    temporary = models.BooleanField(default=False, db_default=False)  # clients don't list it
    copied_from = ExactJSON(null=True)  # the ids of its source, and of that one's sources
    updated_at = models.DateTimeField(default=timezone.now, db_default=Now())
    deleted_at = models.DateTimeField(null=True)
    project = UntrustedText(null=True)  # whose `auth` let in the end user who made it
    end_user = UntrustedText(null=True)  # their identity

    class Meta:
        indexes = [
            models.Index(fields=["owner", "created_at"], name="thread_by_owner"),
            models.Index(
                fields=["end_user", "created_at"],
                condition=Q(end_user__isnull=False),
                name="thread_by_end_user",
            ),
            GinIndex(
                fields=["metadata"],
                opclasses=["jsonb_path_ops"],
                condition=~Q(metadata={}),
                name="thread_metadata",
            ),
        ]


def conversation_of(thread_id: str, *, outside: bool) -> str:
    """What a budget "per thread" goes by.

    The runs of a program's own thread may overlap, so each has a `Thread` to itself. Their ids
    start alike, up to a dot. The tab is a character that no other thread's id can have.
    """
    shared = thread_id.rpartition(".")[0] if outside else ""
    return f"\t{shared}" if shared else thread_id


class Run(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, related_name="runs", **UNCHECKED)
    thread = models.ForeignKey(Thread, models.PROTECT, related_name="runs", db_index=False)
    status = models.TextField(choices=RunStatus, default=RunStatus.QUEUED)
    outside = models.BooleanField(default=False)  # a process of its own runs it, not a worker
    lapsed = models.BooleanField(default=False)  # it failed only because that process fell silent
    input = ExactJSON(null=True)
    context = ExactJSON(null=True)  # the graph's runtime context
    said = ExactJSON(default=list)  # the person's own words in the input
    request = ExactJSON(null=True)  # a gate.process.client.request.ClientRequest
    undoes = ExactJSON(null=True)  # the ids of calls that it took out of the conversation
    output = Output(null=True)
    error = UntrustedText(blank=True)
    traceback = UntrustedText(blank=True)  # for developers only
    starter = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **UNCHECKED)
    started_by = models.TextField(blank=True)
    end_user = ExactJSON(null=True)  # whom a project's `auth` let in; see runs/end_users.py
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
    attempts = models.IntegerField(default=0)  # how often a worker has taken it up
    crashes = models.IntegerField(default=0)  # attempts in a row that were cut off
    deaths = models.IntegerField(default=0)  # those in a row in which its agent's process ended
    steps = models.IntegerField(default=0)
    worked_seconds = models.FloatField(default=0)

    version = UntrustedText(blank=True)  # of the agent's code that ran it last
    alive = UntrustedText(blank=True)  # what it has that no checkpoint holds, such as "its shell"
    lost = UntrustedText(blank=True)  # what was alive when an attempt last ended without it
    lost_at = models.DateTimeField(null=True)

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

    @property
    def for_rules(self) -> dict[str, Any]:
        """What conditions see of it. Its context has the defaults that the graph will get."""
        fields = (self.agent.context_schema or {}).get("properties") or {}
        usual = {
            k: v["default"] for k, v in fields.items() if isinstance(v, dict) and "default" in v
        }
        given = self.context if isinstance(self.context, dict) else {}
        user = {name: self.end_user[name] for name in NO_END_USER} if self.end_user else {}
        return {"context": usual | given, "started_by": self.started_by, "end_user": user}

    @property
    def conversation(self) -> str:
        return conversation_of(self.thread_id, outside=self.outside)

    @property
    def conversation_in_process(self) -> str:
        """What a standing approval for a thread goes by: the conversation, within one process.

        A program may give each start the same thread id, for a conversation that nobody has seen.
        """
        shared = self.thread_id.removesuffix(str(self.id)) if self.outside else ""
        return f"\t{shared}" if shared else self.thread_id

    @property
    def through_gateway(self) -> bool:
        """An MCP client's run, of which we see the tool calls and nothing else."""
        return self.outside and isinstance(self.input, dict) and "gateway" in self.input


class InterruptStatus(models.TextChoices):
    PENDING = "pending"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Interrupt(models.Model):
    """A pause that a graph raised by itself. One that asks about tool calls is shown as cards."""

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, related_name="interrupts")
    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    key = UntrustedText()  # LangGraph's id
    kind = models.TextField()  # a gate.core.interrupts.InterruptKind
    carded = models.BooleanField(default=False)
    value = ExactJSON(null=True)
    response_schema = ExactJSON(null=True)
    error = UntrustedText(blank=True)  # why the graph did not take the previous answer
    status = models.TextField(choices=InterruptStatus, default=InterruptStatus.PENDING)
    answer = ExactJSON(null=True)
    answered_by = models.TextField(blank=True)
    answered_at = models.DateTimeField(null=True)
    used = models.BooleanField(default=False)  # the graph has moved past it
    deadline = models.DateTimeField(null=True)  # of a question; then its run fails
    assignee = ExactJSON(null=True)  # who is to look at it: {"user": name} or {"groups": names}
    handed_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "key"], condition=Q(used=False), name="one_open_interrupt"
            )
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(status="pending"), name="interrupt_pending"),
            models.Index(fields=["deadline"], condition=Q(status="pending"), name="interrupt_due"),
        ]


class RunMessage(models.Model):
    """A message that a run added to its thread."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="transcript")
    thread = models.ForeignKey(Thread, related_name="+", **UNCHECKED)
    key = models.TextField()
    message = ExactJSON()  # a gate.core.messages.Message as JSON, not masked
    images = ExactJSON(default=list)
    model = UntrustedText(blank=True)  # that wrote it
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["thread", "key"], name="one_line_a_message")]


class Blob(models.Model):
    """An image or a long text, once for its thread, however many checkpoints and cards show it."""

    pk = models.CompositePrimaryKey("thread_id", "digest")
    thread = models.ForeignKey(Thread, related_name="+", **UNCHECKED)
    digest = models.TextField()
    data = models.BinaryField()
