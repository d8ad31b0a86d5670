"""Masks recorded calls as of now, so that a secret marked today is hidden in last year's too."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Q

from gate.secrets import Masker
from gate.values import as_text
from nace_review.agents.models import Agent
from nace_review.runs.models import Brief, Call, Run

_BRIEF = ("original_request", "latest_request", "conversation", "sent", "reasons")


class Concealer:
    """Masks instances in place. Never save one afterwards."""

    def __init__(self) -> None:
        self._patterns: dict[int, tuple[str, ...]] = {}

    def calls(self, calls: Sequence[Call]) -> set[UUID]:
        """Returns the ids of those that may have had a secret."""
        maskers = self._maskers(calls)
        masked = [call for call in calls if call.run_id in maskers]
        for call in masked:
            _mask(call, maskers[call.run_id])
        return {call.id for call in masked}

    def call_and_brief(self, call: Call) -> None:
        if masker := self._maskers([call]).get(call.run_id):
            brief = getattr(call, "brief", None) or Brief()
            # Calls go first, so that the masker has met their secrets before it reads any text.
            before = [call.args, *(getattr(brief, name) for name in _BRIEF)]
            parts = {name: _quoted_calls(getattr(brief, name), masker) for name in _BRIEF}
            for name, part in parts.items():
                setattr(brief, name, masker.text(part))
            _mask(call, masker)
            # Passages were cut from the text as it was masked then, maybe in mid-secret.
            late = set(masker.patterns) - set(call.secret)
            evidence = brief.evidence and _values_only(brief.evidence, masker)
            after = [call.args, *(getattr(brief, name) for name in _BRIEF)]
            if late and (before != after or evidence != brief.evidence):
                evidence = None
            brief.evidence = evidence

    def _maskers(self, calls: Sequence[Call]) -> dict[UUID, Masker]:
        """One for each run, which knows every secret of its thread: values travel between calls."""
        if new := {call.agent_id for call in calls} - self._patterns.keys():
            agents = Agent.with_removed.filter(id__in=new).select_related("policy")
            self._patterns |= {a.id: a.secret_patterns() for a in agents.prefetch_related("tools")}
        patterns: defaultdict[UUID, set[str]] = defaultdict(set)
        for call in calls:
            if found := (*call.secret, *self._patterns[call.agent_id]):
                patterns[call.run_id].update(found)
        if not patterns:
            return {}
        threads = dict(Run.objects.filter(id__in=patterns).values_list("id", "thread_id"))
        maskers: defaultdict[str, Masker] = defaultdict(lambda: Masker(()))
        for run, thread in threads.items():
            maskers[thread].include(patterns[run])
        bearers = Call.objects.filter(
            _may_match(set().union(*patterns.values())), run__thread__in=list(maskers)
        )
        for thread, name, *both in bearers.values_list(
            "run__thread", "name", "args", "edited_args"
        ):
            for args in both:
                maskers[thread].args(name, args)
        return {run: maskers[thread] for run, thread in threads.items()}


def _may_match(patterns: Collection[str]) -> Q:
    starts = {re.split(r"[.*?\[]", pattern)[0] for pattern in patterns}
    return Q(*(("name__startswith", start) for start in starts), _connector=Q.OR)


def _mask(call: Call, masker: Masker) -> None:
    call.args = masker.args(call.name, call.args)
    call.edited_args = masker.args(call.name, call.edited_args)
    for name in {"reason", "message", "judge_error"} & vars(call).keys():
        setattr(call, name, masker.text(getattr(call, name)))
    if result := vars(call).get("result"):
        call.result = result | {"text": masker.text(result.get("text", ""))}


def _values_only(evidence: dict[str, Any], masker: Masker) -> dict[str, Any]:
    """A password may well be "user", which is also the name of an origin."""
    findings = [
        each | masker.text({"value": each["value"], "passage": each["passage"]})
        for each in evidence["findings"]
    ]
    return evidence | {"findings": findings}


def _quoted_calls(value: Any, masker: Masker) -> Any:
    """Masks by path wherever a call is quoted: a number or a short secret is not hunted in text."""
    if isinstance(value, list):
        return [_quoted_calls(item, masker) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("name"), str) and "args" in value:
        return value | {"args": masker.args(value["name"], value["args"])}
    if isinstance(value.get("name"), str) and isinstance(value.get("arguments"), str):
        with suppress(ValueError):  # a long one was cut, and is no longer JSON
            args = masker.args(value["name"], json.loads(value["arguments"]))
            return value | {"arguments": as_text(args)}
    return {key: _quoted_calls(item, masker) for key, item in value.items()}
