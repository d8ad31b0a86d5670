from __future__ import annotations

from typing import Any

from django import forms

from nace_review.agents.models import Agent
from nace_review.front_desk.actions import NO_ROUTE
from nace_review.front_desk.models import Intent


def _one_line(text: str) -> str:
    return " ".join(text.split())


class Lines(forms.CharField):
    widget = forms.Textarea({"rows": 10})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(map(_one_line, value))
        return value

    def clean(self, value: Any) -> list[str]:
        return [_one_line(line) for line in super().clean(value).splitlines() if line.strip()]


class ExamplesForm(forms.Form):
    shown = Lines(required=False, widget=forms.HiddenInput)

    def examples_beside(self, live: list[str]) -> list[str]:
        """What was typed, with what a training or a colleague has added or removed meanwhile."""
        typed: list[str] = self.cleaned_data["examples"]
        if "shown" not in self.data:
            return typed
        shown, now = set(self.cleaned_data["shown"]), dict.fromkeys(map(_one_line, live))
        kept = [text for text in typed if text in now or text not in shown]
        return kept + [text for text in now if text not in shown]


class IntentForm(ExamplesForm, forms.ModelForm):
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


class OutOfScopeForm(ExamplesForm):
    examples = Lines(required=False, help_text="Requests that no agent should get, one a line.")
