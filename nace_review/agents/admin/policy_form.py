"""The part of a policy that an agent's page edits. All the rest of it passes through untouched."""

from __future__ import annotations

import glob
from dataclasses import dataclass
from typing import Any

from django import forms
from pydantic import ValidationError

from gate.core.policy import Policy, Rule, Thresholds
from gate.core.values import digest
from nace_review.agents.admin.forms import as_form_error
from nace_review.agents.models import Agent, Tool

MAX_ROWS = 300  # of tools, to keep the page usable
RULES = [
    ("", "No rule"),
    ("allow", "Allow"),
    ("judge", "Always judge"),
    ("ask", "Ask a person"),
    ("block", "Block"),
]


def _threshold(name: str) -> forms.FloatField:
    field = Thresholds.model_fields[name]
    return forms.FloatField(
        label=field.title, help_text=field.description or "", min_value=0, max_value=1
    )


@dataclass(frozen=True)
class Row:
    tool: Tool
    rule: forms.BoundField
    read_only: forms.BoundField
    other_rules: list[Rule]
    confirm: str  # the name of its checkbox, while it is unconfirmed
    changed: bool


class PolicyForm(forms.Form):
    block_risk = _threshold("block_risk")
    ask_risk = _threshold("ask_risk")
    destructive = _threshold("destructive")
    asked_for = _threshold("asked_for")
    other_tool = forms.CharField(
        required=False,
        widget=forms.TextInput(
            {"placeholder": "Another tool, or a glob", "aria-label": "Another tool, or a glob"}
        ),
    )
    other_rule = forms.ChoiceField(
        choices=RULES, required=False, widget=forms.Select({"aria-label": "Its rule"})
    )

    def __init__(self, data: Any, agent: Agent) -> None:
        policy = agent.live_policy
        super().__init__(data, initial=dict(policy.thresholds), label_suffix="")
        self.policy = self.edited = policy
        tools = {tool.name: tool for tool in agent.tools.all()} if agent.pk else {}
        for name in (*(rule.tool for rule in policy.rules if not rule.when), *policy.read_only):
            if not any(name in (known, glob.escape(known)) for known in tools):
                tools[name] = Tool(name=name)
        self.left_out = max(len(tools) - MAX_ROWS, 0)
        self.rows = [self._row(agent, tool) for tool in list(tools.values())[:MAX_ROWS]]

    @property
    def thresholds(self) -> list[forms.BoundField]:
        return [self[name] for name in Thresholds.model_fields]

    def _row(self, agent: Agent, tool: Tool) -> Row:
        key, name = digest(tool.name)[:12], tool.name
        own = next((r for r in self.policy.rules if r.belongs_to(name)), None)
        self.fields[f"rule-{key}"] = forms.ChoiceField(
            choices=RULES,
            required=False,
            initial=own.action if own else "",
            widget=forms.Select({"aria-label": f"Rule for {name}"}),
        )
        self.fields[f"read-only-{key}"] = forms.BooleanField(
            required=False,
            initial=name in self.policy.read_only,
            widget=forms.CheckboxInput({"aria-label": f"{name} is read-only"}),
        )
        return Row(
            tool,
            self[f"rule-{key}"],
            self[f"read-only-{key}"],
            [rule for rule in self.policy.rules_for(name) if rule is not own],
            confirm=f"confirm-{key}" if tool.awaits_confirmation else "",
            changed=name in agent.confirmed,
        )

    def confirmations(self) -> dict[str, str]:
        ticked = (row for row in self.rows if row.confirm and row.confirm in self.data)
        return {row.tool.name: self.data[row.confirm] for row in ticked}

    def clean(self) -> None:
        given = self.cleaned_data
        if self.errors:
            return
        if bool(given["other_tool"]) != bool(given["other_rule"]):
            raise forms.ValidationError("Give another tool both a name and a rule.")
        try:
            self.edited = self._edited(given)
        except ValidationError as error:
            raise as_form_error(error) from None

    def _edited(self, given: dict[str, Any]) -> Policy:
        policy, read_only = self.policy, list(self.policy.read_only)
        # A tool that was learnt after the page was drawn is not in the data.
        for row in (row for row in self.rows if row.rule.name in self.data):
            if row.rule.name in self.changed_data:
                policy = policy.with_rule(row.tool.name, given[row.rule.name])
            if row.read_only.name in self.changed_data:
                read_only = [name for name in read_only if name != row.tool.name]
                read_only += [row.tool.name] if given[row.read_only.name] else []
        rules: list[Any] = list(policy.rules)
        if given["other_tool"]:
            rules.append({"tool": given["other_tool"], "action": given["other_rule"]})
        thresholds = {name: given[name] for name in Thresholds.model_fields}
        changes = {"thresholds": thresholds, "rules": rules, "read_only": read_only}
        return Policy.model_validate(dict(policy) | changes)
