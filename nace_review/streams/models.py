from __future__ import annotations

from django.db import models
from django.db.models import Q
from django.utils import timezone

from nace_review.fields import ExactJSON, UntrustedText
from nace_review.runs.models import UNCHECKED, Run, Thread, new_id


class EndReason(models.TextChoices):
    """Why a client's run is over, where the run behind it does not say."""

    INTERRUPTED = "interrupted"  # a later one took over, or it was cancelled before it began
    DELETED = "deleted"


class ClientRun(models.Model):
    """A run as the protocol counts them. Its id is that of its stream.

    There, a graph's interrupt ends a run and the answer starts another. Here one `Run` goes on,
    under one ledger, so it may stand behind several of these.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    thread = models.ForeignKey(Thread, related_name="client_runs", **UNCHECKED)
    run = models.ForeignKey(Run, null=True, related_name="+", **UNCHECKED)  # none until its turn
    assistant_id = models.TextField()
    metadata = ExactJSON(default=dict)
    options = ExactJSON(default=dict)  # as they were sent, but for the input and the context
    unstarted = ExactJSON(null=True)  # the fields of its `Run`, until its turn
    start_after = models.DateTimeField(default=timezone.now)
    ending = models.TextField(choices=EndReason, blank=True)
    cancel_reason = UntrustedText(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["thread", "id"], name="client_run_by_thread"),
            models.Index(
                fields=["thread", "start_after"],
                condition=Q(unstarted__isnull=False),
                name="client_run_unstarted",
            ),
        ]


class Batch(models.Model):
    """Some events of a stream, masked. Each is a mode, a namespace, data and the gaps in it."""

    pk = models.CompositePrimaryKey("stream", "number")
    stream = models.UUIDField()
    number = models.IntegerField()  # from 1, with none left out
    events = models.TextField()
    told = ExactJSON(null=True)  # of the calls and interrupts in these: each one's status, by id
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["created_at"], condition=Q(number=1), name="stream_by_age")]


class Part(models.Model):
    """A message or another item of a thread's state, once, however many events have it."""

    pk = models.CompositePrimaryKey("thread_id", "group", "number")
    thread = models.ForeignKey(Thread, related_name="+", **UNCHECKED)
    group = models.TextField()
    number = models.IntegerField()
    digest = models.TextField()
    json = models.TextField()  # masked


class Inquiry(models.Model):
    """A web process's question to an agent's graph, for as long as a worker takes to answer it."""

    id = models.UUIDField(primary_key=True, default=new_id)
    question = ExactJSON()
    claimed = models.BooleanField(default=False)
    answer = ExactJSON(null=True)
    created_at = models.DateTimeField(default=timezone.now)
