"""What is wrong with a policy that someone wrote, and what may be a mistake, in plain words."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from django.contrib.auth.models import Group
from pydantic import ValidationError

from gate.core.call import NO_END_USER
from gate.core.conditions import fields_read
from gate.core.policy import STRICTEST_FIRST, Policy
from gate.core.values import clip
from gate.kinds import KINDS, declared
from nace_review.agents.models import Agent, Tool
from nace_review.ledger.assignments import people
from nace_review.policies.keys import keys_of
from nace_review.policies.prefixes import raw_tests
from nace_review.runs import access

Location = tuple[str | int, ...]
_SHAPES = {
    "tuple_type": "it should be a list",
    "model_type": "it should be a set of keys and values",
}
_MISUSES = (
    (r"\.(?:length|size)\b(?!\()", ("string", "array"), "write size({}) for its length"),
    (r"\.contains\(", ("array",), "{0} is a list; write VALUE in {0}"),
    (r"\s*[=!<>]=?\s*['\"]", ("boolean", "integer", "number"), "{} is no string; drop the quotes"),
    (r"\s*[=!<>]=?\s*(?:\d|true\b|false\b)", ("string",), "{} is a string; quote the value"),
    (r"\s*[-+*/]\s*\d", ("number",), "{0} may be whole or not; write double({0}), and 2.0 for 2"),
)


@dataclass(frozen=True)
class PolicyProblem:
    place: Location  # such as ("rules", 2, "when")
    text: str

    def __str__(self) -> str:
        steps = (f"#{step + 1}" if isinstance(step, int) else step for step in self.place)
        return f"{' '.join(steps)}: {self.text}" if self.place else self.text


class InvalidPolicy(Exception):
    def __init__(self, problems: list[PolicyProblem]) -> None:
        self.problems = problems


def policy_from(settings: Mapping[str, Any], live: Policy) -> Policy:
    if "local" in settings:
        raise InvalidPolicy(
            [PolicyProblem(("local",), "this is set by `judge train`, and kept as it is")]
        )
    try:
        return Policy.model_validate({**settings, "local": live.local})
    except ValidationError as error:
        raise InvalidPolicy(
            [PolicyProblem(each["loc"], _cause(each)) for each in error.errors()]
        ) from None


def _cause(error: Any) -> str:
    place, given = error["loc"], error["input"]
    if error["type"] == "extra_forbidden":
        keys = keys_of(Policy)
        for step in place[:-1]:
            if isinstance(step, str) and (model := keys[step].model):
                keys = keys_of(model)
        return f"unknown key{hint(place[-1], keys) or '; use ' + ', '.join(sorted(keys))}"
    if error["type"] == "missing":
        return "this key is missing"
    if error["type"] == "value_error":
        return " ".join(str(error["ctx"]["error"]).split())
    text = _SHAPES.get(error["type"]) or error["msg"].replace("Input should", "it should")
    text = text.partition(", unable to parse")[0]
    shown = "empty" if given in (None, "") else clip(given, 60) if isinstance(given, str) else ""
    return f"{text}, not {shown}" if shown else text


def hint(word: str, known: Collection[str]) -> str:
    near = get_close_matches(word.lower(), known, 1)
    return f"; did you mean {near[0]}?" if near else ""


def warnings(policy: Policy, agent: Agent) -> Iterator[PolicyProblem]:
    """What is allowed but may be a mistake, such as a tool that the agent does not have."""
    yield from _raw_tests(policy)
    tools = list(agent.current_tools)
    names = [tool.name for tool in tools]
    always = {(rule.tool, rule.action): rule for rule in policy.rules if not rule.when}
    for at, rule in enumerate(policy.rules):
        stricter = STRICTEST_FIRST[: STRICTEST_FIRST.index(rule.action)]
        if over := [always[key] for key in product((rule.tool, "*"), stricter) if key in always]:
            yield PolicyProblem(("rules", at), f"this never applies, since “{over[0]}” is stricter")
        matched = [tool for tool in tools if fnmatchcase(tool.name, rule.tool)]
        if not matched:
            yield PolicyProblem(
                ("rules", at), f"{rule.tool} matches no known tool{hint(rule.tool, names)}"
            )
        arguments = {name for tool in matched for name in tool.schema.get("properties") or ()}
        for name in sorted(set(re.findall(r"\bargs\.(\w+)\b(?!\()", rule.when)) - arguments):
            if arguments:
                text = f"{rule.tool} has no argument {name}{hint(name, arguments)}"
                yield PolicyProblem(("rules", at, "when"), text)
        yield from (
            PolicyProblem(("rules", at, "when"), text) for text in _misuses(rule.when, matched)
        )
        yield from _unknown_context(rule.when, ("rules", at, "when"), agent)
    yield from _budget_mistakes(policy, agent, tools)
    yield from _too_few_people(policy, agent)
    yield from _unknown_inputs(policy, agent)
    for key in policy.kinds:
        if not any(fnmatchcase(each, key) for tool in tools for each in _names_of(tool)):
            yield PolicyProblem(("kinds", key), f"{key} matches no known tool{hint(key, names)}")
    for at, name in enumerate(policy.read_only):
        if name not in names:
            yield PolicyProblem(("read_only", at), f"{name} is no known tool{hint(name, names)}")
    paths = [f"{t.name}.{name}" for t in tools for name in t.schema.get("properties") or ()]
    for at, pattern in enumerate(policy.secret):
        top = ".".join(pattern.split(".")[:2])
        if not any(fnmatchcase(path, pattern) or fnmatchcase(path, top) for path in paths):
            text = f"{pattern} matches no known tool.argument{hint(pattern, paths)}"
            yield PolicyProblem(("secret", at), text)


def _names_of(tool: Tool) -> list[str]:
    return [tool.name, *(f"{tool.name}.{name}" for name in tool.schema.get("properties") or ())]


def _raw_tests(policy: Policy) -> Iterator[PolicyProblem]:
    for at, rule in enumerate(policy.rules):
        kind, argument = declared(rule.tool, policy)
        names = (argument,) if argument else KINDS[kind].usual if kind else ()
        for text in dict.fromkeys(raw_tests(rule.when, dict.fromkeys(names, kind))):
            yield PolicyProblem(("rules", at, "when"), text)


def _budget_mistakes(policy: Policy, agent: Agent, tools: list[Tool]) -> Iterator[PolicyProblem]:
    for at, budget in enumerate(policy.budgets):
        matched = [tool for tool in tools if fnmatchcase(tool.name, budget.tool)]
        if not matched:
            text = (
                f"{budget.tool} matches no known tool{hint(budget.tool, [t.name for t in tools])}"
            )
            yield PolicyProblem(("budgets", at), text)
        for key, source in (("sum", budget.sum), ("by", budget.by)):
            yield from _unknown_context(source, ("budgets", at, key), agent)
            for tool, name in product(matched, sorted(fields_read(source, "args") or ())):
                if (known := tool.schema.get("properties")) and name not in known:
                    text = f"{tool.name} has no argument {name}{hint(name, known)}"
                    yield PolicyProblem(("budgets", at, key), text)


def _unknown_context(source: str, place: Location, agent: Agent) -> Iterator[PolicyProblem]:
    for name in sorted(set(fields_read(source, "end_user") or ()) - NO_END_USER.keys()):
        yield PolicyProblem(place, f"end_user has no field {name}{hint(name, NO_END_USER)}")
    known = (agent.context_schema or {}).get("properties")
    for name in sorted(fields_read(source, "context") or ()) if known else ():
        if known and name not in known:
            yield PolicyProblem(place, f"the context has no field {name}{hint(name, known)}")


def _misuses(condition: str, tools: list[Tool]) -> Iterator[str]:
    """What CEL takes for an argument of unknown type, but the tool's schema rules out."""
    for pattern, kinds, advice in _MISUSES:
        for name in dict.fromkeys(re.findall(rf"\bargs\.(\w+){pattern}", condition)):
            fields = ((tool.schema.get("properties") or {}).get(name) for tool in tools)
            if any(isinstance(each, dict) and each.get("type") in kinds for each in fields):
                yield advice.format(f"args.{name}")


def _too_few_people(policy: Policy, agent: Agent) -> Iterator[PolicyProblem]:
    """Not an error, since a group may get its members when they first sign in."""
    rules = [(at, rule) for at, rule in enumerate(policy.rules) if rule.need]
    if not rules:
        return
    known = set(Group.objects.values_list("name", flat=True))
    open_to = list(agent.reviewer_groups.values_list("id", flat=True))
    reviewers = [each.group_names for each in people() if access.reviews(each, open_to)]
    for at, rule in rules:
        later = rule.escalate.to if rule.escalate else ()
        for key, names in (("reviewers", rule.reviewers), ("escalate", later)):
            for name in names:
                if name not in known:
                    yield PolicyProblem(
                        ("rules", at, key), f"{name} is no group{hint(name, known)}"
                    )
                elif not any(name in groups for groups in reviewers):
                    yield PolicyProblem(("rules", at, key), f"nobody in {name} reviews this agent")
        able = sum(not rule.reviewers or bool(each & set(rule.reviewers)) for each in reviewers)
        if able < rule.approvers > 1:
            text = f"it needs {rule.approvers} people, and {able} could approve"
            yield PolicyProblem(("rules", at, "approvers"), text)


def _unknown_inputs(policy: Policy, agent: Agent) -> Iterator[PolicyProblem]:
    fields = list((agent.input_schema or {}).get("properties") or ())
    if not fields or policy.user_input == Policy().user_input:
        return
    fields += [f"context.{name}" for name in (agent.context_schema or {}).get("properties") or ()]
    for at, name in enumerate(policy.user_input):
        if name not in fields and (agent.context_schema or not name.startswith("context.")):
            text = f"{name} is no field of this agent's input{hint(name, fields)}"
            yield PolicyProblem(("user_input", at), text)
