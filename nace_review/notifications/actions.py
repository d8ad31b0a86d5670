"""Every change to a channel or a delivery."""

from __future__ import annotations

import logging
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from nace_review.accounts.actor import Actor
from nace_review.audit import actions as audit
from nace_review.encryption import is_current
from nace_review.errors import Forbidden
from nace_review.ledger.models import Call
from nace_review.notifications import sending, unsent
from nace_review.notifications.encryption import OTHER_KEY
from nace_review.notifications.errors import NotSent, ReceiverBusy
from nace_review.notifications.models import (
    Channel,
    ChannelKind,
    Delivery,
    Event,
    Notice,
    SlackMessage,
    State,
)
from nace_review.notifications.slack import messages as slack
from nace_review.runs.models import Interrupt

QUIET = timedelta(seconds=5)  # after a message, events gather for the next
CLAIM = timedelta(minutes=1)  # far longer than an attempt; then a dead sender's work is taken up
RETRY_SECONDS = (5, 15, 60, 300, 1800, 7200, 18_000, 36_000)
WEBHOOK_ITEMS = 100
KEPT = timedelta(days=7)
_WAITERS = {
    Event.HELD: Call,
    Event.DUE: Call,
    Event.ASKED: Interrupt,
    Event.CALL_HANDED: Call,
    Event.QUESTION_HANDED: Interrupt,
}
log = logging.getLogger(__name__)


def _require_operator(actor: Actor) -> None:
    if not actor.is_operator:
        raise Forbidden("Notifications are set up by operators.")


def _audit(kind: str, channel: Channel, actor: Actor) -> None:
    facts = {"name": channel.name, "agent": channel.agent_id, "arguments": channel.with_arguments}
    audit.record(kind, actor=actor.name, subject=f"channel:{channel.id}", **facts)


@transaction.atomic
def save_channel(channel: Channel, *, acting_user: Actor) -> None:
    """A channel that is new, or is switched on again, is told nothing of the past."""
    _require_operator(acting_user)
    before = Channel.objects.select_for_update().filter(id=channel.id).first()
    if not (before and before.enabled and before.agent_id == channel.agent_id):
        channel.since = timezone.now()
    if before and before.kind == ChannelKind.SLACK != channel.kind:
        SlackMessage.objects.filter(channel=channel).delete()
        channel.deliveries.filter(event=Event.CHANGED).delete()
    channel.save()
    _audit("channel.saved", channel, acting_user)


@transaction.atomic
def delete_channel(channel: Channel, *, acting_user: Actor) -> None:
    _require_operator(acting_user)
    _audit("channel.deleted", channel, acting_user)
    channel.delete()


def send_test(channel: Channel, *, acting_user: Actor) -> None:
    """At once, and once. Raises NotSent."""
    _require_operator(acting_user)
    _audit("channel.tested", channel, acting_user)
    delivery = Delivery(channel=channel, event=Event.TEST, state=State.SENT, attempts=1)
    try:
        sending.send(channel, delivery)
    except NotSent as error:
        delivery.state, delivery.error = State.FAILED, str(error)
        raise
    finally:
        delivery.save()


@transaction.atomic
def gather(channel_id: int) -> None:
    """Turns a channel's new events into deliveries, unless another process is doing so."""
    now = timezone.now()
    ready = Channel.objects.filter(id=channel_id, enabled=True)
    channel = ready.select_for_update(no_key=True, skip_locked=True).first()
    if channel is None:
        return
    if channel.kind == ChannelKind.SLACK:
        slack.queue_changes(channel)
    if channel.quiet_until > now:
        return
    found = dict(unsent.take(channel))
    Delivery.objects.bulk_create(
        Delivery(channel=channel, event=event, items=part)
        for event, items in found.items()
        for part in _split(channel, event, items)
    )
    if found or now - channel.ends_read_at > unsent.OVERLAP / 4:
        behind = len(found.get(Event.ENDED, ())) == unsent.MOST
        ready.update(
            quiet_until=now + QUIET if found else now,
            ends_read_at=channel.ends_read_at if behind else now,
        )


def _split(channel: Channel, event: Event, items: list[Any]) -> list[list[Any]]:
    if channel.kind == ChannelKind.SLACK and event == Event.HELD:
        return slack.split(items)
    size = WEBHOOK_ITEMS if channel.kind == ChannelKind.WEBHOOK else unsent.MOST
    return [items[start : start + size] for start in range(0, len(items), size)]


def due_deliveries() -> QuerySet[Delivery]:
    now = timezone.now()
    return Delivery.objects.filter(
        state=State.WAITING, due_at__lte=now, channel__paused_until__lte=now
    )


def deliver_next(channel_id: int) -> bool:
    """Makes one attempt. False if nothing is due."""
    with transaction.atomic():
        due = due_deliveries().filter(channel=channel_id, channel__enabled=True)
        mine = due.select_related("channel")
        delivery = mine.select_for_update(of=["self"], skip_locked=True).order_by("id").first()
        if delivery is None:
            return False
        delivery.attempts += 1
        delivery.due_at = timezone.now() + CLAIM
        delivery.save(update_fields=["attempts", "due_at"])
    row = Delivery.objects.filter(id=delivery.id, attempts=delivery.attempts)
    try:
        row.update(state=_attempt(delivery), items=[], error="")
    except ReceiverBusy as error:  # no failure, and it holds for all that the channel has to send
        until = timezone.now() + timedelta(seconds=error.seconds)
        Channel.objects.filter(id=channel_id).update(paused_until=until)
        row.update(due_at=until, attempts=delivery.attempts - 1, error=str(error))
    except NotSent as error:
        log.warning("Notification channel %d: %s", channel_id, str(error))
        if delivery.attempts > len(RETRY_SECONDS):
            row.update(state=State.FAILED, items=[], error=str(error))
        else:
            pause = timedelta(seconds=RETRY_SECONDS[delivery.attempts - 1])
            row.update(due_at=timezone.now() + pause, error=str(error))
    return True


def _attempt(delivery: Delivery) -> State:
    """People are not called to what was decided during an outage. A webhook is told everything."""
    model = _WAITERS.get(Event(delivery.event))
    if model and delivery.channel.kind != ChannelKind.WEBHOOK:
        rows = model._default_manager.filter(id__in=[item["id"] for item in delivery.items])
        waiting = set(map(str, rows.filter(status="pending").values_list("id", flat=True)))
        delivery.items = [item for item in delivery.items if item["id"] in waiting]
    if not delivery.items:
        return State.DROPPED
    sending.send(delivery.channel, delivery)
    return State.SENT


@transaction.atomic
def renew_encryption() -> None:
    """Moves channels from a fallback key to the secret key, so that the old one can be dropped."""
    channels = Channel.objects.annotate(stored=Cast("url", TextField()))
    for channel in channels.select_for_update(no_key=True, skip_locked=True):
        if channel.unreadable:
            log.warning("Notification channel %d: %s", channel.id, OTHER_KEY)
        elif not is_current(channel.stored):
            channel.save(update_fields=["url", "secret"])


def forget_old() -> None:
    """Old deliveries and Slack messages, and the notices that nothing could repeat."""
    recent = Q(status="pending") | Q(decided_at__gt=timezone.now() - KEPT)
    SlackMessage.objects.exclude(Exists(Call.objects.filter(recent, id=OuterRef("call")))).delete()
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT).delete()
    old = Notice.objects.filter(at__lt=F("channel__ends_read_at") - 2 * unsent.OVERLAP)
    waits = {"id": OuterRef("subject"), "status": "pending"}
    old.filter(*(~Exists(model.objects.filter(**waits)) for model in (Call, Interrupt))).delete()
