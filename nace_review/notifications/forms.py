"""A channel's form. Its address and its secret can be replaced, but never read."""

from __future__ import annotations

import base64
import re
import secrets
from typing import Any

import httpx
from django import forms
from django.db.models import Q
from django.utils.html import escape

from nace_review.accounts.links import address
from nace_review.agents.models import Agent
from nace_review.encryption import Unreadable
from nace_review.notifications.encryption import OTHER_KEY
from nace_review.notifications.errors import NotSent
from nace_review.notifications.models import ChannelKind
from nace_review.notifications.sending import is_mail_address, require_mail_server, service_for

PREFIX = "whsec_"
SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks


def name_of(agent: Agent) -> str:
    return f"{agent.name} (deleted)" if agent.removed else agent.name


def _write_only(label: str, help_text: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password", "class": "vLargeTextField"})
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=4000, widget=widget
    )


def _matching(pattern: str, value: str, fault: str) -> str:
    if not re.fullmatch(pattern, value, re.ASCII):
        raise forms.ValidationError(fault)
    return value


class ChannelForm(forms.ModelForm):
    url = _write_only(
        "Address or token",
        "A mail address, an Apprise URL such as slack://…, a webhook's https://… address, or a "
        "Slack app's xoxb-… token. "
        "It is never shown again: leave this empty to keep it.",
    )
    secret = _write_only(
        "Signing secret",
        f"For a webhook: {PREFIX} and base64. Leave this empty to keep it, or to have one made. "
        "For a Slack app: the one under its Basic Information.",
    )
    new_secret = ""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        agent: Any = self.fields["agent"]
        agent.empty_label, agent.label_from_instance = "Every agent", name_of
        # Without its own deleted agent among the choices, a browser would send "Every agent".
        agent.queryset = Agent.with_removed.filter(Q(removed=False) | Q(id=self.instance.agent_id))
        self.fields[
            "conversation"
        ].help_text += (
            f" Under Interactivity, give the app the Request URL {escape(address())}/slack/actions/"
        )
        for name in ("url", "secret"):
            if self.data.get(name):  # A refused form has it blank, which would keep the old one.
                self.fields[name].help_text = "Enter it again. It is never sent back to a browser."
        if self.instance.unreadable:
            self.fields["url"].help_text = OTHER_KEY
            again = "Enter it again too. For a webhook, leave this empty to have a new one made."
            self.fields["secret"].help_text = again

    def _entered_or_kept(self, name: str) -> str:
        """What was saved for one kind of receiver is never used with another."""
        same_kind = self.cleaned_data.get("kind") == self.instance.kind
        return self.cleaned_data[name] or (getattr(self.instance, name) if same_kind else "")

    def clean_url(self) -> str:
        url = self._entered_or_kept("url")
        if isinstance(url, Unreadable):
            return url  # so that the channel can still be renamed or switched off
        if self.cleaned_data.get("kind") == ChannelKind.SLACK:
            return _matching(r"xoxb-[\w-]+", url, "Give the app's bot token. It starts with xoxb-.")
        if not url:
            raise forms.ValidationError("Give the address to send to.")
        try:
            if self.cleaned_data.get("kind") == ChannelKind.WEBHOOK:
                if httpx.URL(url).scheme not in ("http", "https") or not httpx.URL(url).host:
                    raise NotSent("A webhook's address starts with https:// or http://.")
            elif is_mail_address(url):
                require_mail_server()
            else:
                service_for(url)
        except NotSent as error:
            raise forms.ValidationError(str(error)) from None
        except (httpx.InvalidURL, ValueError):
            raise forms.ValidationError("This is not a valid address.") from None
        return url

    def clean_secret(self) -> str:
        kind = self.cleaned_data.get("kind")
        if kind not in (ChannelKind.WEBHOOK, ChannelKind.SLACK):
            return ""
        secret = self._entered_or_kept("secret")
        if isinstance(secret, Unreadable) and not self.cleaned_data.get("url"):
            return secret
        if kind == ChannelKind.SLACK:
            fault = "Give the signing secret from the app's Basic Information."
            return _matching(r"\w{24,}", secret, fault)
        if not secret:
            secret = self.new_secret = PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        try:
            key = base64.b64decode(secret.removeprefix(PREFIX), validate=True)
        except ValueError:
            key = b""
        if len(key) < SHORTEST_KEY:
            raise forms.ValidationError(f"Use {PREFIX} and {SHORTEST_KEY} or more bytes in base64.")
        return secret

    def clean_conversation(self) -> str:
        if self.cleaned_data.get("kind") != ChannelKind.SLACK:
            return ""
        fault = "Give the channel's ID, such as C0123456789, not its name."
        return _matching(r"[CG][A-Z0-9]{2,}", self.cleaned_data["conversation"], fault)
