"""Requests to Slack. No error quotes a token or a message."""

from __future__ import annotations

import logging
import re
import ssl
from functools import cache
from typing import Any

from django.conf import settings
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from nace_review.notifications.errors import NotSent, ReceiverBusy
from nace_review.notifications.models import Channel

TIMEOUT = 15  # seconds
USUAL_PAUSE = 30  # seconds, for a 429 that names none
_NEW_TOKEN = "Enter the app's bot token again."
_ADVICE = {
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check the channel's ID, and invite the app to it.",
    "missing_scope": "Give the app the scope chat:write.",
    "invalid_auth": _NEW_TOKEN,
    "token_revoked": _NEW_TOKEN,
}
_tls = cache(ssl.create_default_context)  # or each request reads the trusted certificates again

# Its errors quote what the other side answered.
logging.getLogger("slack_sdk").propagate = False


class SlackRefusal(NotSent):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack answered {code}. {_ADVICE.get(code, '')}".strip())
        self.code = code


def request(channel: Channel, method: str, /, **arguments: Any) -> Any:
    """One attempt. The SDK's own retry would post a message twice if its answer were lost."""
    client = WebClient(channel.url, settings.SLACK_API_URL, TIMEOUT, _tls(), retry_handlers=[])
    try:
        return client.api_call(method, json=arguments)
    except SlackApiError as error:
        raise _refusal(error.response) from None
    except Exception as error:
        raise NotSent(f"Slack could not be reached ({type(error).__name__}).") from None


def _refusal(response: Any) -> NotSent:
    if response.status_code == 429:
        seconds = response.headers.get("Retry-After", "")
        return ReceiverBusy(int(seconds) if re.fullmatch(r"\d{1,6}", seconds) else USUAL_PAUSE)
    code = str(response.get("error"))
    return SlackRefusal(code if re.fullmatch(r"[a-z_]{1,60}", code) else str(response.status_code))
