"""The browser's policy editor: from its fields to a policy's settings."""

from __future__ import annotations

from itertools import chain, repeat
from typing import Any

from django.http import QueryDict

from gate.core.policy import Policy, Question, Rule, Thresholds

_SINGLE = ("on_judge_error", "deadline_seconds", "max_refusals", "sample_allowed")


def settings_of(form: QueryDict, live: Policy) -> dict[str, Any]:
    """Still as text, so that a form with a fault can be shown again as it was typed."""
    roles = chain(form.getlist("rule_role"), repeat(""))
    rules = [
        row | {"role": role}
        for row, role in zip(_rows(form, "rule", Rule), roles, strict=False)
        if row["tool"] or row["when"] or row["note"]
    ]
    questions = [
        row | {name: row[name] or None for name in ("ask_at", "block_at")}
        for row in _rows(form, "question", Question)
        if row["id"] or row["text"]
    ]
    return {
        "thresholds": {name: form.get(name, "") for name in Thresholds.model_fields},
        **{name: form.get(name, "") for name in _SINGLE},
        **{name: _lines(form.get(name, "")) for name in ("read_only", "secret")},
        "user_input": _lines(form.get("user_input", "\n".join(live.user_input))),
        "rules": rules,
        "questions": questions,
    }


def _rows(form: QueryDict, prefix: str, model: type[Rule | Question]) -> list[dict[str, str]]:
    columns = [form.getlist(f"{prefix}_{name}") for name in model.model_fields]
    return [
        {k: v.strip().replace("\r\n", "\n") for k, v in zip(model.model_fields, row, strict=True)}
        for row in zip(*columns, strict=False)
    ]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
