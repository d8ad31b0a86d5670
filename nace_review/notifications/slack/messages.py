"""Posting to a Slack channel, and keeping each call's message true."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from django.db.models import F, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from nace_review.ledger.models import Call
from nace_review.notifications.models import Channel, Delivery, Event, SlackMessage, State
from nace_review.notifications.slack import web_api
from nace_review.notifications.slack.blocks import link, paragraph, text
from nace_review.notifications.slack.summary import Summary
from nace_review.notifications.wording import LISTED, lines_for, title_for

# After a decision, a new rule may still block the call, or its tool may hand an edit back.
WATCHED = timedelta(hours=1)
_UNCHANGEABLE = ("message_not_found", "cant_update_message", "edit_window_closed", "is_archived")
_NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}
_NO_PARSING = {"parse": "none", "link_names": False}
# Whenever a message would read differently, one of these has changed.
_FACTS = (
    "call__status",
    "call__revision",
    "call__needs",
    "call__approvals",
    "call__escalated_at",
    "call__assignee",
    "call__agent__policy_id",  # it may mark more as secret
    "channel__with_arguments",
    "channel__conversation",
    "channel__agent_id",
)


def split(items: list[Any]) -> list[list[Any]]:
    """Held calls get a message each. In a burst, one list names the rest."""
    return [[item] for item in items[:LISTED]] + ([items[LISTED:]] if items[LISTED:] else [])


def send(channel: Channel, delivery: Delivery) -> None:
    """A list has no arguments: they are shown whole, in a call's own message, or not at all."""
    items = delivery.items
    if delivery.event == Event.CHANGED:
        _update(channel, items[0]["id"])
    elif delivery.event == Event.HELD and len(items) == 1:
        _post_call(channel, delivery, items[0]["id"])
    else:
        _post_list(channel, Event(delivery.event), items)


def queue_changes(channel: Channel) -> None:
    """Call it with the channel locked. A message has one update at a time, so none overtakes."""
    watched = Q(settled_at=None) | Q(settled_at__gt=timezone.now() - WATCHED)
    rows = _with_state(SlackMessage.objects.filter(watched, channel=channel).exclude(ts=""))
    changed = rows.exclude(state=F("state_now")).exclude(update__state=State.WAITING)
    for key, state, status in changed.values_list("id", "state_now", "call__status"):
        update = Delivery.objects.create(
            channel=channel, event=Event.CHANGED, items=[{"id": str(key)}]
        )
        settled_at = None if status == "pending" else timezone.now()
        SlackMessage.objects.filter(id=key).update(
            state=state, update=update, settled_at=settled_at
        )


def _with_state(messages: QuerySet[SlackMessage]) -> QuerySet[Any]:
    parts = (part for fact in _FACTS for part in (F(fact), Value(" ")))
    return messages.annotate(state_now=Concat(*parts, output_field=TextField()))


def _post_call(channel: Channel, delivery: Delivery, call_id: str) -> None:
    # Saved first and under the delivery's id, so that if Slack's answer is lost and the message is
    # posted again, the buttons of both work.
    where = {"channel": channel, "call_id": call_id, "conversation": channel.conversation}
    message, _ = SlackMessage.objects.update_or_create(where, id=delivery.id)
    row = SlackMessage.objects.filter(id=message.id)
    state = _with_state(row).values_list("state_now", flat=True).get()  # before what it stands for
    summary = Summary(message)
    row.update(has_buttons=summary.has_buttons)
    posted = _post(channel, **summary.content())
    row.update(ts=posted["ts"], state=state, settled_at=summary.call.decided_at)


def _update(channel: Channel, message_id: str) -> None:
    row = SlackMessage.objects.filter(id=message_id)
    try:
        message = row.select_related("channel").get()
        summary = Summary(message)
        row.update(has_buttons=summary.has_buttons)
        where = {"channel": message.conversation, "ts": message.ts}
        web_api.request(channel, "chat.update", **where, **summary.content(), **_NO_PARSING)
    except (SlackMessage.DoesNotExist, Call.DoesNotExist):
        row.delete()
    except web_api.SlackRefusal as error:
        if error.code not in _UNCHANGEABLE:
            raise
        row.delete()


def _post_list(channel: Channel, event: Event, items: list[dict[str, Any]]) -> None:
    title = title_for(event, len(items))
    listed = [
        paragraph(text(f"{words} "), link(url, "Open")) for words, url in lines_for(event, items)
    ]
    _post(channel, text=title, blocks=[paragraph(text(title, bold=True)), *listed])


def _post(channel: Channel, /, **content: Any) -> Any:
    options = {"channel": channel.conversation, "mrkdwn": False, **_NO_PREVIEWS, **_NO_PARSING}
    return web_api.request(channel, "chat.postMessage", **options, **content)
