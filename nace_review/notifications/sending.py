"""One attempt to hand a delivery to its receiver. No error quotes an address or an answer."""

from __future__ import annotations

import asyncio
import json
import logging
import math
from typing import Any
from urllib.parse import parse_qs

import httpx
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.validators import validate_email
from django.utils import timezone
from standardwebhooks import Webhook

from gate.drex.pool import tls
from nace_review.notifications.encryption import OTHER_KEY
from nace_review.notifications.errors import NotSent
from nace_review.notifications.models import Channel, ChannelKind, Delivery, Event
from nace_review.notifications.slack import messages as slack
from nace_review.notifications.unsent import with_arguments
from nace_review.notifications.wording import LISTED, words_for

TIMEOUT = 15  # seconds
# With these, a service reads a file of this server's.
_FILE_OPTIONS = ("template", "file", "pgp")
# Apprise allows more in Slack's older layout, where a long text is cut short.
_ROOM = {"Slack": 3000}

# Its warnings quote addresses, which hold tokens.
logging.getLogger("apprise").propagate = False


def send(channel: Channel, delivery: Delivery) -> None:
    if channel.unreadable:
        raise NotSent(OTHER_KEY)
    if channel.kind == ChannelKind.SLACK:
        return slack.send(channel, delivery)
    items = delivery.items
    if channel.with_arguments:
        shown = len(items) if channel.kind == ChannelKind.WEBHOOK else LISTED
        items = with_arguments(items[:shown]) + items[shown:]
    try:
        if channel.kind == ChannelKind.WEBHOOK:
            asyncio.run(_post(channel, delivery, items))
        elif is_mail_address(channel.url):
            _mail(channel.url, Event(delivery.event), items)
        else:
            _notify(channel.url, Event(delivery.event), items)
    except NotSent:
        raise
    except TimeoutError:
        raise NotSent(f"The receiver did not answer within {TIMEOUT} seconds.") from None
    except Exception as error:
        raise NotSent(f"The receiver could not be reached ({type(error).__name__}).") from None


async def _post(channel: Channel, delivery: Delivery, items: list[Any]) -> None:
    stamp, now = delivery.created_at.isoformat(), timezone.now()
    body = json.dumps({"type": delivery.event, "timestamp": stamp, "data": {"items": items}})
    headers = {
        "content-type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(channel.secret).sign(str(delivery.id), now, body),
    }
    async with (
        asyncio.timeout(TIMEOUT),
        httpx.AsyncClient(verify=tls(), follow_redirects=False, timeout=None) as client,
        client.stream("POST", channel.url, content=body, headers=headers) as response,
    ):
        if not response.is_success:
            raise NotSent(f"The receiver answered {response.status_code}.")


def is_mail_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return True


def require_mail_server() -> None:
    if not settings.EMAIL_URL:
        raise NotSent(
            "This server has no mail server to send through. Set NACE_REVIEW_EMAIL_URL, or name "
            "one here: mailtos://USER:PASSWORD@smtp.example.com?from=SENDER&to=RECIPIENT"
        )


def _mail(address: str, event: Event, items: list[Any]) -> None:
    require_mail_server()
    send_mail(*words_for(event, items, markdown=False), None, [address])


def _notify(url: str, event: Event, items: list[Any]) -> None:
    from apprise import Apprise, NotifyFormat

    service = service_for(url)
    # Plain text would have its links escaped by a service that takes markup.
    markdown = service.resolve_format(NotifyFormat.MARKDOWN) != NotifyFormat.TEXT
    room = min(service.body_maxlen, _ROOM.get(service.service_name, math.inf))
    title, body = words_for(event, items, markdown=markdown, room=room)
    form = NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT
    if not Apprise(service).notify(body, title, body_format=form, timeout=TIMEOUT):
        raise NotSent("The service could not be reached, or refused the message.")


def service_for(url: str) -> Any:
    from apprise import Apprise, AppriseAsset  # slow to import, and many servers have no use for it

    options = parse_qs(url.partition("?")[2].replace(";", "&"))
    if any(word in option.lower() for option in options for word in _FILE_OPTIONS):
        raise NotSent("Options that name a template or a file are not allowed.")
    asset = AppriseAsset(app_id="Nace Review", app_desc="Nace Review", async_mode=False)
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise NotSent(
            "Give one mail address, a Slack or Discord webhook's https://… address, or an Apprise "
            "URL such as ntfys://TOPIC. For a receiver of your own, choose a signed webhook."
        )
    service.redirects = False
    return service
