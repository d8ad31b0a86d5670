"""Writes the live policies as a file for people to edit, with suggestions in comments."""

from __future__ import annotations

import glob
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from gate.core.policy import Thresholds
from gate.core.text import escaped
from gate.judges.estimate.verbs import deed_of
from nace_review.agents.models import Agent, Tool
from nace_review.history import insights
from nace_review.ledger.masking import marks_of

_HEAD = """\
# Nace Review's policy. Edit it, try it with `nace-review policy plan`, then `policy apply`.
# An agent that is not in this file keeps its policy. A key that is left out takes its default.

agents:"""
_NOTES = {
    "on_judge_error": "block or ask",
    "deadline_seconds": "a held call expires after this long",
    "max_refusals": "a run fails once it has repeated refused calls this often",
    "sample_allowed": "the share of allowed calls to look at afterwards",
}
_SECRET = re.compile(r"(?i)passw|secret|api_?key|(?<!page_)token$|card_?number|cvv")
_PLAIN = re.compile(r"(?!(?i:null)$)[A-Za-z_][\w.-]*", re.ASCII)


def file_text(agents: Iterable[Agent]) -> str:
    parts = [textwrap.indent("\n".join(_section(agent)), "  ") for agent in agents]
    return _HEAD + "\n" + "\n\n".join(parts) + "\n"


def _section(agent: Agent) -> Iterator[str]:
    policy, tools = agent.live_policy, list(agent.tools.all())
    yield f"{_scalar(agent.slug)}:"
    yield "  # Tools:" if tools else "  # No tools are known yet. They are learnt from calls."
    for tool in tools:
        signature = f"{tool.name}({', '.join(_arguments(tool))})"
        yield _comment(f"  {signature}{', read-only' if tool.read_only_hint else ''}", "  ")
    yield "  thresholds:"
    for key, value in policy.thresholds:
        yield f"    {key}: {value}  # {Thresholds.model_fields[key].description}"
    yield from (f"  {key}: {value}  # {_NOTES[key]}" for key, value in policy if key in _NOTES)
    spoken = ", ".join(map(_scalar, policy.user_input))
    yield f"  user_input: [{spoken}]  # the input fields that are a person's own words"
    yield "  read_only:  # more tools that change nothing"
    yield from (f"    - {_scalar(name)}" for name in policy.read_only)
    for tool in tools:
        declared = tool.read_only_hint or tool.name in policy.read_only
        if not declared and deed_of(tool.name, tool.description).fetches:
            yield f"    # - {_scalar(tool.name)}  # suggested, by its name alone"
    yield "  secret:  # tool.argument, masked for people and for the judge"
    yield from (f"    - {_scalar(pattern)}" for pattern in policy.secret)
    marked = marks_of([agent.id])[agent.id]
    for tool in tools:
        for path in (f"{tool.name}.{name}" for name in _arguments(tool) if _SECRET.search(name)):
            if not any(fnmatchcase(path, pattern) for pattern in marked):
                yield f"    # - {_scalar(glob.escape(path))}"
    yield "  questions:  # more for Drex to answer; yes is the worrying answer"
    for question in policy.questions:
        yield from _item(question.model_dump())
    yield "  rules:  # allow, ask, block or judge; the strictest match wins"
    for rule in policy.rules:
        yield from _item(rule.model_dump(exclude_defaults=True))
    records = {each.name: each.outcomes for each in insights.tool_records(agent)}
    for tool in tools:
        unruled = not policy.rules_for(tool.name)
        if unruled and (found := _suggestion(tool, records.get(tool.name, Counter()))):
            why, rule_fields = found
            entries = {"tool": glob.escape(tool.name), **rule_fields}.items()
            inside = ", ".join(f"{key}: {_scalar(value)}" for key, value in entries)
            yield f"    # - {{{inside}}}  # suggested: {why}"


def _suggestion(tool: Tool, outcomes: Counter[str]) -> tuple[str, dict[str, str]] | None:
    if insights.always_approved(outcomes):
        count = outcomes["approved"]
        return f"approved {count:,} of {count:,}", {"action": "allow"}
    deed = deed_of(tool.name, tool.description)
    if tool.read_only_hint:
        return "read-only; but this skips the check on destinations", {"action": "allow"}
    if deed.fetches:
        return None
    if "amount" in _arguments(tool):
        return "it takes an amount", {"action": "ask", "when": "args.amount > 500"}
    return "it deletes" if "delete" in deed.verbs else "it may change things", {"action": "ask"}


def _arguments(tool: Tool) -> list[str]:
    return list(tool.schema.get("properties") or ())


def _item(fields: dict[str, Any]) -> Iterator[str]:
    for at, (key, value) in enumerate(fields.items()):
        yield f"    {' ' if at else '-'} {key}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """JSON is YAML too."""
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return escaped(json.dumps(value, ensure_ascii=False))


def _comment(text: str, indent: str) -> str:
    return f"{indent}# {escaped(text)}".replace("\n", "\\n")
