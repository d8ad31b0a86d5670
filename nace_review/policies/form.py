"""The editor's inputs, one for each key of a policy, and the draft that they post.

A draft has the shape of `keys.written`. Its values stay text, so that a form with a fault can be
shown again as it was typed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from django import forms
from django.http import QueryDict
from pydantic import BaseModel

from gate.core.policy import Policy
from nace_review.policies.keys import Key, keys_of, written

_LISTS = [key for key in keys_of(Policy).values() if key.model and key.shape is tuple]
_OTHERS = [key for key in keys_of(Policy).values() if not key.model]
_THRESHOLDS = keys_of(Policy)["thresholds"]
_ONE_LINE = ("tool", "id")

# Alone in an empty box, an example of an expression would be taken for the box's value.
_IF_EMPTY = {"when": "always", "sum": "calls", "by": "one total"}


def draft_of(form: QueryDict, live: Policy) -> dict[str, Any]:
    """A key that was not posted keeps its live value."""
    draft = written(live) | {key.name: _read(key, form) for key in _OTHERS if key.name in form}
    draft["thresholds"] = _read(_THRESHOLDS, form)
    for key in _LISTS:
        names = [name for name in form if name.startswith(f"{key.item}_")]
        rows = (
            dict(zip(names, row, strict=True))
            for row in zip_longest(*map(form.getlist, names), fillvalue="")
        )
        draft[key.name] = [item for row in rows if (item := _read_item(key, row))]
    return draft


def _read_item(key: Key, row: dict[str, Any]) -> dict[str, Any] | None:
    """None for a row in which nothing was typed."""
    item = _read(key, row, f"{key.item}_")
    if not any(item.get(each.name) for each in _keys_in(key) if each.shape is str):
        return None
    return item | ({"role": role} if (role := row.get(f"{key.item}_role")) else {})


def _read(key: Key, posted: Mapping[str, Any], prefix: str = "") -> Any:
    if key.model:
        values = {
            each.name: _read(each, posted, f"{prefix}{each.name}_" if each.model else prefix)
            for each in _keys_in(key)
            if each.model or prefix + each.name in posted
        }
        typed = any(text.strip() for name, text in posted.items() if name.startswith(prefix))
        return None if key.optional and not typed else values
    text = posted[prefix + key.name].strip().replace("\r\n", "\n")
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if key.shape is dict:
        pairs = (each.rpartition(":") for each in lines)
        return {name.strip(): value.strip() for name, _, value in pairs}
    if key.shape is tuple:
        return lines
    return None if key.optional and not text else text


def sections(draft: dict[str, Any]) -> dict[str, Any]:
    """The draft, for the editor's template."""
    return {
        "thresholds": [(key, draft["thresholds"].get(key.name)) for key in _keys_in(_THRESHOLDS)],
        "others": [_input(key, key.name, draft[key.name]) for key in _OTHERS],
        "lists": [
            {
                "key": key,
                "rows": [(row.get("role", ""), _inputs(key, row)) for row in draft[key.name]],
                "blank": _inputs(key, {"action": "ask"}),
            }
            for key in _LISTS
        ],
    }


def _inputs(key: Key, values: dict[str, Any], prefix: str = "") -> Iterator[dict[str, Any]]:
    prefix = prefix or f"{key.item}_"
    for each in _keys_in(key):
        unset = None if each.field.is_required() else each.field.get_default()
        value = values.get(each.name, unset)
        if each.shape is BaseModel:
            yield from _inputs(each, dict(value or {}), f"{prefix}{each.name}_")
        else:
            yield _input(each, prefix + each.name, value)


def _input(key: Key, name: str, value: Any) -> dict[str, Any]:
    attrs: dict[str, Any] = {"aria-label": key.label}
    if key.field.examples:
        lead = f"{_IF_EMPTY[key.name]}, or e.g. " if key.name in _IF_EMPTY else ""
        attrs["placeholder"] = lead + key.field.examples[0]
    widget: forms.Widget = forms.Textarea({"rows": 1, "spellcheck": "false"})
    if key.choices or key.shape is bool:
        choices = ([""] if key.optional else []) + list(key.choices or ("False", "True"))
        widget = forms.Select(choices=[(each, each.capitalize()) for each in choices])
    elif key.shape in (int, float):
        widget = forms.NumberInput({"step": "any"})
    elif key.name in _ONE_LINE:
        widget = forms.TextInput({"list": key.name == "tool" and "tools", "autocomplete": "off"})
    elif key.shape is dict:
        value = "\n".join(f"{left}: {right}" for left, right in (value or {}).items())
    elif key.shape is tuple:
        value = "\n".join(value or ())
    return {
        "key": key,
        "lines": key.shape in (tuple, dict),
        "html": widget.render(name, value, attrs),
    }


def _keys_in(key: Key) -> list[Key]:
    return list(keys_of(key.model).values()) if key.model else []
