"""A channel's form. Its address and its secret can be replaced, but never read."""

from __future__ import annotations

import base64
import secrets
from typing import Any

import httpx
from django import forms
from django.db.models import Q

from nace_review.agents.models import Agent
from nace_review.notifications.encryption import OTHER_KEY, Unreadable
from nace_review.notifications.models import ChannelKind
from nace_review.notifications.sending import NotSent, service_for

PREFIX = "whsec_"
SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks


def name_of(agent: Agent) -> str:
    return f"{agent.name} (deleted)" if agent.removed else agent.name


def _write_only(label: str, help_text: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password", "class": "vLargeTextField"})
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=4000, widget=widget
    )


class ChannelForm(forms.ModelForm):
    url = _write_only(
        "Address",
        "An Apprise URL such as slack://… or mailtos://…, or a webhook's https://… address. "
        "It is never shown again: leave this empty to keep it.",
    )
    secret = _write_only(
        "Signing secret",
        f"For a webhook: {PREFIX} and base64. Leave this empty to keep it, or to have one made.",
    )
    new_secret = ""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        agent: Any = self.fields["agent"]
        agent.empty_label, agent.label_from_instance = "Every agent", name_of
        # Without its own deleted agent among the choices, a browser would send "Every agent".
        agent.queryset = Agent.with_removed.filter(Q(removed=False) | Q(id=self.instance.agent_id))
        if self.instance.unreadable:
            self.fields["url"].help_text = OTHER_KEY
            self.fields[
                "secret"
            ].help_text = (
                "For a webhook, enter it again too, or leave this empty to have a new one made."
            )

    def clean_url(self) -> str:
        url = self.cleaned_data["url"] or self.instance.url
        if isinstance(url, Unreadable):
            return url  # so that the channel can still be renamed or switched off
        if not url:
            raise forms.ValidationError("Give the address to send to.")
        try:
            if self.cleaned_data.get("kind") != ChannelKind.WEBHOOK:
                service_for(url)
            elif httpx.URL(url).scheme not in ("http", "https") or not httpx.URL(url).host:
                raise NotSent("A webhook's address starts with https:// or http://.")
        except NotSent as error:
            raise forms.ValidationError(str(error)) from None
        except (httpx.InvalidURL, ValueError):
            raise forms.ValidationError("This is not a valid address.") from None
        return url

    def clean_secret(self) -> str:
        if self.cleaned_data.get("kind") != ChannelKind.WEBHOOK:
            return ""
        secret = self.cleaned_data["secret"] or self.instance.secret
        if isinstance(secret, Unreadable) and not self.cleaned_data.get("url"):
            return secret
        if not secret:
            secret = self.new_secret = PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        try:
            key = base64.b64decode(secret.removeprefix(PREFIX), validate=True)
        except ValueError:
            key = b""
        if len(key) < SHORTEST_KEY:
            raise forms.ValidationError(f"Use {PREFIX} and {SHORTEST_KEY} or more bytes in base64.")
        return secret
