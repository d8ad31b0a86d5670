"""What a press or a submitted dialog does. Only the person who made it sees the answer.

Slack wants that within three seconds, so every request to Slack is made in the background.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from typing import Any

from django.urls import reverse
from slack_sdk.signature import SignatureVerifier

from gate.core.text import storable
from nace_review.accounts.actor import Actor, actor_of
from nace_review.accounts.links import address
from nace_review.db import in_background
from nace_review.errors import Conflict, Forbidden, NotFound, ReviewError
from nace_review.ledger import decisions
from nace_review.ledger.models import Call, Decision
from nace_review.notifications.errors import NotSent, ReceiverBusy
from nace_review.notifications.models import Channel, SlackMessage
from nace_review.notifications.slack import links, web_api
from nace_review.notifications.slack.blocks import (
    FIELD,
    Block,
    dialog,
    field,
    link,
    paragraph,
    text,
)
from nace_review.notifications.slack.payloads import Press, Submission
from nace_review.notifications.slack.summary import Summary

MAX_TYPED = 3000  # Slack's limit for a field
LONGEST_PAUSE = 60  # seconds; after more, an answer to a press is of no use
log = logging.getLogger(__name__)


class NotLinked(Forbidden):
    pass


def signers(body: bytes, headers: Mapping[str, str]) -> list[Channel]:
    """The channels of the app that signed this request, within the last five minutes."""
    return [
        channel
        for channel in links.slack_channels()
        if SignatureVerifier(channel.secret).is_valid_request(body, headers)
    ]


def pressed(press: Press, channels: list[Channel]) -> None:
    message = _message(press, channels)
    channel = message.channel if message else channels[0]
    try:
        actor = _actor(press, channel)
        summary = _decidable(message, actor)
        if press.action == "approve":
            _decide(summary, Decision(type="approve"), actor)
        else:
            _open(channel, press, _reject_dialog(summary))
    except NotLinked:
        _open(channel, press, _link_dialog(press))
    except ReviewError as error:
        in_background(_tell, channel, press, str(error))


def submitted(form: Submission, channels: list[Channel]) -> dict[str, Any] | None:
    """Slack's next step for the dialog. None closes it."""
    try:
        if form.action == "link":
            made = links.link(_who(form, channels[0]), storable(form.name), form.typed or "")
            said = f"You now act as {made.user.username}. Nothing is decided yet: press again."
            return {"response_action": "update", "view": dialog("Linked", paragraph(text(said)))}
        actor = _actor(form, channels[0])
        rejection = Decision(type="reject", message=(form.typed or "").strip())
        _decide(_decidable(_message(form, channels), actor), rejection, actor)
        return None
    except ReviewError as error:
        return {"response_action": "errors", "errors": {FIELD: str(error)}}


def _who(payload: Press | Submission, channel: Channel) -> links.SlackUser:
    return links.SlackUser(links.digest(channel.secret), payload.team, payload.member)


def _actor(payload: Press | Submission, channel: Channel) -> Actor:
    found = links.link_of(_who(payload, channel))
    if found is None:
        raise NotLinked("You are not linked to an account.")
    if not found.user.is_active:
        raise Forbidden(f"Your account, {found.user.username}, is deactivated.")
    return actor_of(found.user)


def _message(payload: Press | Submission, channels: list[Channel]) -> SlackMessage | None:
    ours = SlackMessage.objects.select_related("channel").filter(channel__in=channels)
    return ours.filter(id=payload.message_id).first()


def _decidable(message: SlackMessage | None, actor: Actor) -> Summary:
    """A button proves nothing: the call is checked as it is now."""
    if message is None:
        raise NotFound("This message is out of date. Open the card.")
    if not message.channel.enabled:
        raise Forbidden("This channel is switched off. Open the card.")
    if not Call.objects.visible_to(actor).filter(id=message.call_id).exists():
        raise Forbidden("You are not a reviewer of this agent.")
    summary = Summary(message)
    if not summary.card.pending:
        raise Conflict(decisions.what_became_of(summary.call))
    if summary.obstacle or not message.has_buttons:
        SlackMessage.objects.filter(id=message.id).update(state="")  # so that it is brought in line
        raise Forbidden(f"This call can only be decided on its card. {summary.obstacle}".strip())
    return summary


def _decide(summary: Summary, decision: Decision, actor: Actor) -> Call:
    call = summary.call
    return decisions.decide(
        call.id, decision, acting_user=actor, revision=call.revision, via="slack"
    )


def _reject_dialog(summary: Summary) -> Block:
    message = field("Message for the agent", optional=True, multiline=True, max_length=MAX_TYPED)
    value = str(summary.message.id)
    return dialog("Reject this call", summary.title(), message, action="reject", value=value)


def _how_to_link() -> Block:
    return paragraph(
        text("To decide here, link your Nace Review account. "),
        link(address() + reverse("slack"), "Get a code"),
        text(", and enter it when you press a button."),
    )


def _link_dialog(press: Press) -> Block:
    code = field("Code", max_length=100)
    value = str(press.message_id)
    return dialog("Link your account", _how_to_link(), code, action="link", value=value)


def _open(channel: Channel, press: Press, view: Block) -> None:
    def open_or_explain() -> None:
        try:
            web_api.request(channel, "views.open", trigger_id=press.trigger_id, view=view)
        except NotSent as error:  # a trigger lasts three seconds, so there is no second try
            _tell(channel, press, f"Nothing is decided: the dialog did not open. {error}")

    in_background(open_or_explain)


def _tell(channel: Channel, press: Press, words: str) -> None:
    where = {"channel": press.conversation, "user": press.member}
    content = {"text": "Your press decided nothing.", "blocks": [paragraph(text(words))]}
    for _ in range(3):
        try:
            web_api.request(channel, "chat.postEphemeral", **where, **content)
            return
        except NotSent as error:
            log.warning("Notification channel %d: %s", channel.id, str(error))
            if not isinstance(error, ReceiverBusy) or error.seconds > LONGEST_PAUSE:
                return
            time.sleep(error.seconds)
