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

from pydantic import BaseModel

from gate.core.text import escaped
from gate.judges.estimate.verbs import deed_of
from nace_review.agents.models import Agent, Tool
from nace_review.ledger.masking import marks_of
from nace_review.policies.keys import keys_of
from nace_review.reports import insights

_HEAD = """\
# Nace Review's policy. Edit it, try it with `nace-review policy plan`, then `policy apply`.
# An agent that is not in this file keeps its policy. A key that is left out takes its default.

agents:"""
_SECRET = re.compile(r"(?i)passw|secret|api_?key|(?<!page_)token$|card_?number|cvv")
_PLAIN = re.compile(r"(?!(?i:null)$)[A-Za-z_][\w.-]*", re.ASCII)


def file_text(agents: Iterable[Agent]) -> str:
    parts = [textwrap.indent("\n".join(_section(agent)), "  ") for agent in agents]
    return _HEAD + "\n" + "\n\n".join(parts) + "\n"


def _section(agent: Agent) -> Iterator[str]:
    tools = list(agent.current_tools)
    yield f"{_scalar(agent.slug)}:"
    yield "  # Tools:" if tools else "  # No tools are known yet. They are learnt from calls."
    for tool in tools:
        signature = f"{tool.name}({', '.join(_arguments(tool))})"
        yield _comment(f"  {signature}{', read-only' if tool.read_only_hint else ''}", "  ")
    yield from _keys(agent.live_policy, "  ", list(_suggestions(agent, tools)))


def _keys(section: BaseModel, indent: str, suggested: list[tuple[str, str]]) -> Iterator[str]:
    for name, key in keys_of(type(section)).items():
        value = getattr(section, name)
        about = f"  # {key.field.description}" if key.field.description else ""
        if not isinstance(value, BaseModel | tuple | dict):
            yield f"{indent}{name}: {_scalar(value)}{about}"
            continue
        yield f"{indent}{name}:{about}"
        if isinstance(value, BaseModel):
            yield from _keys(value, f"{indent}  ", [])
        elif isinstance(value, dict):
            yield from (f"{indent}  {_scalar(k)}: {_scalar(v)}" for k, v in value.items())
        else:
            yield from (line for item in value for line in _item(item))
        yield from (f"{indent}  # - {text}" for under, text in suggested if under == name)


def _suggestions(agent: Agent, tools: list[Tool]) -> Iterator[tuple[str, str]]:
    """Items to offer in comments, each with the key that it goes under."""
    policy, marked = agent.live_policy, marks_of([agent.id])[agent.id]
    records = {each.name: each.outcomes for each in insights.tool_records(agent)}
    for tool in tools:
        declared = tool.read_only_hint or tool.name in policy.read_only
        if not declared and deed_of(tool.name, tool.description).fetches:
            yield "read_only", f"{_scalar(tool.name)}  # suggested, by its name alone"
        for path in (f"{tool.name}.{name}" for name in _arguments(tool) if _SECRET.search(name)):
            if not any(fnmatchcase(path, pattern) for pattern in marked):
                yield "secret", _scalar(glob.escape(path))
        unruled = not policy.rules_for(tool.name)
        if unruled and (found := _suggested_rule(tool, records.get(tool.name, Counter()))):
            why, rule_fields = found
            entries = {"tool": glob.escape(tool.name), **rule_fields}.items()
            inside = ", ".join(f"{key}: {_scalar(value)}" for key, value in entries)
            yield "rules", f"{{{inside}}}  # suggested: {why}"


def _suggested_rule(tool: Tool, outcomes: Counter[str]) -> tuple[str, dict[str, str]] | None:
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


def _item(item: BaseModel | str) -> Iterator[str]:
    if isinstance(item, str):
        yield f"    - {_scalar(item)}"
        return
    for at, (key, value) in enumerate(item.model_dump(mode="json", exclude_defaults=True).items()):
        yield f"    {' ' if at else '-'} {key}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """JSON is YAML too."""
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return escaped(json.dumps(value, ensure_ascii=False))


def _comment(text: str, indent: str) -> str:
    return f"{indent}# {escaped(text)}".replace("\n", "\\n")
