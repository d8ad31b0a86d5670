from __future__ import annotations

from typing import Any

from django import forms

from nace_review.agents.models import Agent
from nace_review.front_desk.actions import NO_ROUTE
from nace_review.front_desk.models import Intent


class Lines(forms.CharField):
    widget = forms.Textarea({"rows": 10})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(" ".join(text.split()) for text in value)
        return value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class IntentForm(forms.ModelForm):
    agent = forms.ModelChoiceField(
        Agent.objects.exclude(kind__in=NO_ROUTE), label="Goes to", empty_label="Choose an agent"
    )
    examples = Lines(
        required=False, help_text="One request a line, as people write them. Twenty is plenty."
    )

    class Meta:
        model = Intent
        fields = ["name", "description", "agent"]
        widgets = {"description": forms.TextInput}
        help_texts = {"name": "Like order_status.", "description": "What such a request asks for."}


class OutOfScopeForm(forms.Form):
    examples = Lines(required=False, help_text="Requests that no agent should get, one a line.")
