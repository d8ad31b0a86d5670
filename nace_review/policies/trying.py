"""“Try a rule”: a draft with one new rule, to which stricter rules give way without being lost.

The stricter rule wins, so an exception works only if that rule's own condition leaves it out.
The draft keeps both as they were typed, and `resolved` joins them each time it is read.
"""

from __future__ import annotations

import glob
import json
import re
from fnmatch import fnmatchcase
from typing import Any

from gate.core.call import Call
from gate.core.conditions import holds
from gate.core.policy import STRICTEST_FIRST, Policy, Rule
from nace_review.policies import checks, keys
from nace_review.policies.checks import InvalidPolicy, PolicyProblem

TRIED, GIVES_WAY = "tried", "gives_way"  # a row's `role`
_MAX_TEST, _MAX_CONDITION, _MAX_EXACT = 200, 600, 1500


def first_draft(
    policy: Policy,
    tool: str,
    action: str,
    call: Call | None,
    shown: dict[str, Any],
    when: str | None = None,
) -> dict[str, Any]:
    """`call` is the one to start from, if any; `shown` are its arguments, masked.

    `when` is a standing approval's condition, which is empty for the same arguments.
    """
    draft = keys.written(policy)
    tried = Rule.model_validate({"tool": glob.escape(tool), "action": action}).model_dump()
    for rule, row in zip(policy.rules, draft["rules"], strict=True):
        if fnmatchcase(tool, rule.tool) and _stricter(rule.action, action):
            met = call is None or not rule.when or holds(rule.when, call) is not False
            if met:
                row["role"] = GIVES_WAY
                tried["when"] = _only_these(call.args if call else {}, shown)
    if call and when is not None:
        exactly = f"args == {_literal(shown)}"
        fits = len(exactly) <= _MAX_EXACT and holds(exactly, call)
        tried["when"] = when or (exactly if fits else _only_these(call.args, shown) or "false")
        if call.end_user:
            whose = f"end_user.identity == {_literal(call.end_user['identity'])}"
            tried["when"] = f"{whose} && ({tried['when']})"
    draft["rules"].append(tried | {"role": TRIED})
    return draft


def resolved(draft: dict[str, Any], live: Policy) -> Policy:
    """Raises InvalidPolicy."""
    roles = [row.get("role") for row in draft["rules"]]
    rows = [{key: value for key, value in row.items() if key != "role"} for row in draft["rules"]]
    policy = checks.policy_from(draft | {"rules": rows}, live)
    if TRIED not in roles:
        return policy
    place = roles.index(TRIED)
    tried, rows = policy.rules[place], []
    for at, (rule, role) in enumerate(zip(policy.rules, roles, strict=True)):
        whole = at != place and not tried.when and rule.tool == tried.tool
        gives_way = role == GIVES_WAY and _stricter(rule.action, tried.action)
        if whole and gives_way and (rule.action == "block" or rule.when):
            text = (
                f"say which calls are the exception to “{rule}”, such as "
                'args.customer.startsWith("TEST-"). To lift that rule for all, remove it.'
            )
            raise InvalidPolicy([PolicyProblem(("rules", place, "when"), text)])
        if whole and not rule.when and (gives_way or not _stricter(rule.action, tried.action)):
            if rule.action == tried.action:
                return policy.model_copy(update={"rules": _without(policy.rules, place)})
            continue  # The new rule decides every call that this one did.
        rows.append(rule.model_dump() | ({"when": _narrowed(rule, tried)} if gives_way else {}))
    return checks.policy_from(draft | {"rules": rows}, live)


def _without(rules: tuple[Rule, ...], place: int) -> tuple[Rule, ...]:
    return rules[:place] + rules[place + 1 :]


def _stricter(action: str, other: str) -> bool:
    return STRICTEST_FIRST.index(action) < STRICTEST_FIRST.index(other)


def _narrowed(rule: Rule, exception: Rule) -> str:
    """If the exception fails to run, so does this, and the rule then counts as a match."""
    tests = [exception.when] if exception.when else []
    if rule.tool != exception.tool:
        name = re.sub(r"\[([*?[])\]", r"\1", exception.tool)
        if glob.escape(name) != exception.tool or not fnmatchcase(name, rule.tool):
            return rule.when
        tests = [f"tool == {_literal(name)}", *map(_bracketed, tests)]
    left_out = "!" + _bracketed(" && ".join(tests))
    return f"{_bracketed(rule.when)} && {left_out}" if rule.when else left_out


def _bracketed(source: str) -> str:
    ends_in_comment = "//" in source.rpartition("\n")[2]
    return f"({source}\n)" if ends_in_comment else f"({source})"


def _only_these(args: dict[str, Any], shown: dict[str, Any]) -> str:
    """A condition for calls like this one. It holds no secret, and no long value."""
    tests: list[str] = []
    for name, value in shown.items():
        plain = re.fullmatch(r"(?!(in|true|false|null)$)[A-Za-z_]\w*", name, re.ASCII)
        test = (f"args.{name}" if plain else f"args[{_literal(name)}]") + f" == {_literal(value)}"
        fits = len(test) <= _MAX_TEST and len(" && ".join([*tests, test])) <= _MAX_CONDITION
        if fits and holds(test, Call("", args)):
            tests.append(test)
    return " && ".join(tests)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
