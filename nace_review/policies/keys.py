"""A policy's keys, read from its pydantic models, for the editor, the file and differences.

A key needs only its field: `title` is its label, `description` its help, and `examples` its
placeholder. It may hold a word, a number, a list or map of words, a model, or a list of models.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from gate.core.policy import Budget, Policy, Rule
from gate.core.values import digest

# A plan's digest has these even at their defaults, as in 0.1.0. Later keys count only when set.
_ALWAYS_DIGESTED = {
    *("thresholds", "on_judge_error", "deadline_seconds", "max_refusals", "sample_allowed"),
    *("read_only", "secret", "questions"),
}
PLAIN_RULE = {"tool", "action", "when", "note"}


@dataclass(frozen=True)
class Key:
    name: str
    field: FieldInfo
    shape: Any  # str, int, float, bool, Literal, dict, tuple, or BaseModel
    choices: tuple[str, ...]
    model: type[BaseModel] | None  # of its value, or of each item
    optional: bool

    @property
    def label(self) -> str:
        return self.field.title or self.name.replace("_", " ").capitalize()

    @property
    def item(self) -> str:
        return self.name.removesuffix("s")


@cache
def keys_of(model: type[BaseModel]) -> dict[str, Key]:
    """`local` is left out: training sets it."""
    return {name: _key(name, each) for name, each in model.model_fields.items() if name != "local"}


def _key(name: str, field: FieldInfo) -> Key:
    held: Any = field.annotation
    optional = NoneType in get_args(held)
    while get_origin(held) in (Annotated, Union, UnionType):
        held = get_args(held)[0]
    shape = get_origin(held) or held
    inner = get_args(held)[0] if shape is tuple else shape
    model = inner if isinstance(inner, type) and issubclass(inner, BaseModel) else None
    choices = get_args(held) if shape is Literal else ()
    return Key(name, field, BaseModel if shape is model else shape, choices, model, optional)


def written(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(mode="json", include=set(keys_of(Policy)))


def fingerprint(policy: Policy) -> str:
    given = policy.model_dump(mode="json", exclude={"local"}, exclude_defaults=True)
    rules = [
        each.model_dump(mode="json", exclude_defaults=True) | each.model_dump(include=PLAIN_RULE)
        for each in policy.rules
    ]
    always = policy.model_dump(mode="json", include=_ALWAYS_DIGESTED)
    return digest(given | always | {"rules": rules})


def differences(old: Policy, new: Policy) -> list[tuple[str, str]]:
    """Lines, each marked "del" or "add"."""
    before, after = dict.fromkeys(described(old)), dict.fromkeys(described(new))
    lines = [("del", line) for line in before if line not in after]
    lines += [("add", line) for line in after if line not in before]
    if old.local.weights != new.local.weights:
        lines.append(("add", "local estimate: other trained weights"))
    if not lines and old != new:
        return [("add", "the same entries, reordered or repeated")]
    topics = list(dict.fromkeys(line.partition(":")[0] for _, line in lines))
    return sorted(lines, key=lambda line: topics.index(line[1].partition(":")[0]))


def described(policy: Policy) -> Iterator[str]:
    """A line for each value, and for each item of a list."""
    for name, key in keys_of(Policy).items():
        value = getattr(policy, name)
        if isinstance(value, BaseModel):
            yield from (f"{inner}: {each}" for inner, each in value)
        elif isinstance(value, dict):
            yield from (f"{name}: {inner}: {each}" for inner, each in value.items())
        elif isinstance(value, tuple):
            yield from (f"{key.item if key.model else name}: {in_words(each)}" for each in value)
        else:  # a default of 0 is stored as 0.0
            yield f"{name}: {int(value) if isinstance(value, float) and value % 1 == 0 else value}"
    if policy.local.allow_at is not None:
        yield f"local estimate: allow at {policy.local.allow_at}"
    yield from (f"learnt step: {step}" for step in policy.local.steps)


def in_words(value: Any) -> str:
    if isinstance(value, Rule):
        rest = value.model_dump(exclude=PLAIN_RULE, exclude_defaults=True)
        return str(value) + "".join(f" ({in_words(each)})" for each in (rest, value.note) if each)
    if isinstance(value, Budget):
        return f"{value.action} beyond {value}"
    if isinstance(value, BaseModel | dict):
        return ", ".join(f"{name} {in_words(each)}" for name, each in dict(value).items())
    if isinstance(value, tuple):
        return f"[{', '.join(map(in_words, value))}]"
    return "none" if value is None else str(value)
