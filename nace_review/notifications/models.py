"""Where notifications go, what has been noticed, and what is still to be sent."""

from __future__ import annotations

from django.db import models
from django.db.models import Q
from django.utils import timezone

from nace_review.agents.models import Agent
from nace_review.fields import ExactJSON
from nace_review.notifications.encryption import EncryptedText, Unreadable
from nace_review.runs.models import new_id


class ChannelKind(models.TextChoices):
    APPRISE = "apprise", "Slack, Teams, email, ntfy and others (an Apprise URL)"
    WEBHOOK = "webhook", "A signed webhook"


class Event(models.TextChoices):
    HELD = "call.held", "Call held"
    DUE = "call.due", "Reminder"
    ASKED = "interrupt.raised", "Question"
    ENDED = "run.ended", "Run ended"
    TEST = "test"


class Channel(models.Model):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=ChannelKind, default=ChannelKind.APPRISE)
    url = EncryptedText()  # often holds a token, so it is never shown or logged
    secret = EncryptedText(blank=True)  # signs a webhook
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, blank=True, related_name="+")
    enabled = models.BooleanField(default=True)
    on_wait = models.BooleanField("when a call is held or an agent asks something", default=True)
    on_end = models.BooleanField("when a run ends", default=False)
    remind_minutes = models.PositiveSmallIntegerField(
        "reminder, in minutes before a deadline",
        default=60,
        help_text="Never before half of a call's time has passed. 0 sends none.",
    )
    with_arguments = models.BooleanField(
        "include a call's arguments",
        default=False,
        help_text="Secrets are masked, but the rest leaves this server.",
    )
    since = models.DateTimeField(default=timezone.now, editable=False)  # older events are not sent
    ends_read_at = models.DateTimeField(default=timezone.now, editable=False)
    quiet_until = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name

    @property
    def unreadable(self) -> bool:
        """Whether it was saved under a secret key that this process does not have."""
        return isinstance(self.url, Unreadable) or isinstance(self.secret, Unreadable)


class Notice(models.Model):
    """That a channel has been given an event, so that it is not given it twice."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+", db_index=False)
    event = models.TextField(choices=Event)
    subject = models.UUIDField()
    at = models.DateTimeField()  # a run that is retried ends again

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["channel", "event", "subject", "at"], name="noticed_once"
            )
        ]


class State(models.TextChoices):
    WAITING = "waiting"
    SENT = "sent"
    DROPPED = "dropped", "No longer needed"
    FAILED = "failed"


class Delivery(models.Model):
    """One message, about one or more calls, interrupts or runs."""

    id = models.UUIDField(primary_key=True, default=new_id)  # also the `webhook-id`
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    event = models.TextField(choices=Event)
    items = ExactJSON(default=list)  # emptied once it is over
    state = models.TextField(choices=State, default=State.WAITING)
    attempts = models.IntegerField(default=0)
    due_at = models.DateTimeField("next try", default=timezone.now)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["due_at"], condition=Q(state="waiting"), name="delivery_due")
        ]
