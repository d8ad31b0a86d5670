"""Whether a change of policy can only make the gate stricter, for every call and every verdict."""

from __future__ import annotations

from collections.abc import Callable
from operator import eq, ge, le
from typing import Any

from gate.core.budgets import SECONDS, meter_of
from gate.core.policy import SPANS, Budget, Policy, Rule
from gate.core.quorum import Need

# Each takes the new value, then the old. Any other field must stay as it is: a further secret,
# for one, hides an argument from the judge and from reviewers.
_NO_LOOSER: dict[str, Callable[[Any, Any], bool]] = {
    "block_risk": le,
    "ask_risk": le,
    "destructive": le,
    "asked_for": ge,
    "on_judge_error": lambda new, old: new in (old, "block"),
    "deadline_seconds": le,
    "max_refusals": le,
    "sample_allowed": ge,
    "read_only": lambda new, old: set(new) <= set(old),
    "standing": lambda new, old: ("none", *SPANS).index(new) <= ("none", *SPANS).index(old),
    "budgets": lambda new, old: all(any(_as_strict(n, each) for n in new) for each in old),
    "user_input": lambda new, old: set(new) <= set(old),
    "local": lambda new, old: new in (old, old.model_copy(update={"allow_at": None})),
}


def loosenings(old: Policy, new: Policy) -> list[str]:
    """The changes that might let through a call which `old` would have stopped or held."""
    before, after = ({**dict(each), **dict(each.thresholds)} for each in (old, new))
    found = [
        f"this change to {name}"
        for name in before
        if name not in ("thresholds", "rules")
        and not _NO_LOOSER.get(name, eq)(after[name], before[name])
    ]
    found += [f"removing the rule “{rule}”" for rule in old.rules if not _may_go(rule, new)]
    found += [f"adding the rule “{rule}”" for rule in new.rules if not _may_come(rule, old)]
    return found


def _as_strict(new: Budget, old: Budget) -> bool:
    return (
        meter_of(new) == meter_of(old)
        and new.limit <= old.limit
        and SECONDS.get(new.per, 0) >= SECONDS.get(old.per, 0)
        and new.action in (old.action, "block")
    )


def _may_go(rule: Rule, new: Policy) -> bool:
    return rule.action == "allow" or _covered(rule, new, rule.action, "block", need=rule.need)


def _may_come(rule: Rule, old: Policy) -> bool:
    if rule.action in ("block", "judge") or _covered(rule, old, rule.action, "block"):
        return True
    # An ask rule goes before the judge, so it would put to a person what the judge had blocked.
    unjudged = not any(each.action == "judge" for each in old.rules)
    always = rule.model_copy(update={"when": ""})
    return rule.action == "ask" and unjudged and _covered(always, old, "allow")


def _covered(rule: Rule, policy: Policy, *actions: str, need: Need | None = None) -> bool:
    """Whether the policy has a rule, with one of these actions, for every call that this meets.

    Needs add up, so a new one loosens nothing, and only one that goes must be made up for.
    """
    return any(
        each.action in actions
        and each.tool in (rule.tool, "*")
        and each.when in (rule.when, "")
        and (each.action == "block" or (each.need or Need()).implies(need or Need()))
        for each in policy.rules
    )
