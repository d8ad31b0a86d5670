"""Where notifications go, what has been noticed, and what is still to be sent."""

from __future__ import annotations

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from nace_review.agents.models import Agent
from nace_review.encryption import Unreadable
from nace_review.fields import ExactJSON
from nace_review.ledger.models import Call
from nace_review.notifications.encryption import EncryptedText
from nace_review.runs.models import UNCHECKED, new_id


class ChannelKind(models.TextChoices):
    APPRISE = "apprise", "Slack, Teams, email, ntfy and others (an Apprise URL)"
    WEBHOOK = "webhook", "A signed webhook"
    SLACK = "slack", "A Slack app, with buttons to approve and reject"


class Event(models.TextChoices):
    HELD = "call.held", "Call held"
    DUE = "call.due", "Reminder"
    ASKED = "interrupt.raised", "Question"
    CALL_HANDED = "call.handed", "Call handed over"
    QUESTION_HANDED = "interrupt.handed", "Question handed over"
    ENDED = "run.ended", "Run ended"
    CHANGED = "call.changed", "Slack message updated"
    TEST = "test"


class Channel(models.Model):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=ChannelKind, default=ChannelKind.APPRISE)
    url = EncryptedText()  # holds a token, or is a Slack app's, so it is never shown or logged
    secret = EncryptedText(blank=True)  # signs a webhook, or Slack's requests
    conversation = models.CharField(
        "Slack channel ID",
        max_length=40,
        blank=True,
        default="",
        help_text="For a Slack app. It is like C0123456789, at the foot of the channel's details.",
    )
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
        help_text="Secrets are masked, but the rest leaves this server. "
        "Without them, a message in Slack has no buttons.",
    )
    since = models.DateTimeField(default=timezone.now, editable=False)  # older events are not sent
    ends_read_at = models.DateTimeField(default=timezone.now, editable=False)
    quiet_until = models.DateTimeField(default=timezone.now, editable=False)
    paused_until = models.DateTimeField(default=timezone.now, editable=False)  # after a 429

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


class SlackMessage(models.Model):
    """A call's own message in Slack. Its buttons carry this row's id."""

    id = models.UUIDField(primary_key=True)  # of the delivery that posts it
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+", db_index=False)
    call = models.ForeignKey(Call, related_name="+", **UNCHECKED)
    conversation = models.TextField()
    ts = models.TextField(blank=True)  # Slack's id for it, once it is posted
    has_buttons = models.BooleanField(default=False)
    state = models.TextField(blank=True)  # what it shows, or will after `update`
    update = models.ForeignKey(Delivery, models.SET_NULL, null=True, related_name="+")
    settled_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["channel", "settled_at"], name="slack_message_watched")]


class SlackLink(models.Model):
    """That a Slack user acts as an account."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", verbose_name="account"
    )
    app = models.TextField()  # a digest of the signing secret
    team = models.TextField("workspace")
    member = models.TextField("member ID")
    name = models.TextField("name in Slack", blank=True)
    created_at = models.DateTimeField("linked", default=timezone.now)

    class Meta:
        verbose_name = "Slack link"
        constraints = [
            models.UniqueConstraint(fields=["app", "team", "member"], name="slack_user_linked_once")
        ]

    def __str__(self) -> str:
        return f"{self.member} as {self.user.username}"


class SlackCode(models.Model):
    """A code with which to link a Slack user to an account. Only its hash is kept."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    digest = models.TextField(unique=True)
    expires_at = models.DateTimeField()
