"""A Django form for any JSON Schema.

    form = SchemaForm(schema, value, data=request.POST or None)   # leave `value` out for a new one
    if form.is_valid():
        use(form.value)

Render it with `{% include "parts/schema_form.html" %}`. What the person leaves alone keeps its
value and its type exactly. With `raw=True` the form is one box of JSON. `check` replaces the
check against the schema, and raises `Invalid`. With `resizable=True` lists of objects get buttons,
which post a `step` for `resize`. `faults` are shown on a form that is not yet posted.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import Any

from django import forms
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from gate.core.text import escaped
from gate.evidence.findings import Path, path_text
from gate.masking.masker import count_masks
from nace_review.errors import Invalid
from nace_review.inbox.diff import ABSENT
from nace_review.inbox.schema_fields import Control, Slot
from nace_review.inbox.text import json_text
from nace_review.schemas import require_valid

# Objects beyond these limits get one box of JSON in place of a control for each member.
MAX_DEPTH = 4
MAX_CONTROLS = 200
MAX_REFERENCES = 16
REQUIRED = "This is required."
_KEYWORD_TYPES: dict[str, Any] = {
    "$ref": str,
    "properties": dict,
    "type": str | list,
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), list),
}


@dataclass(frozen=True)
class Resize:
    """A button that adds an item to the list at `path`, or removes the item at `path`."""

    path: Path
    adds: bool

    @property
    def label(self) -> str:
        return escaped(
            f"{'Add to' if self.adds else 'Remove'} {path_text(self.path) or 'the list'}"
        )


class SchemaForm(forms.Form):
    def __init__(
        self,
        schema: Any,
        value: Any = ABSENT,
        *,
        data: Mapping[str, Any] | None = None,
        raw: bool = False,
        label: str = "Value",
        caption: Callable[[Slot], str] = lambda slot: path_text(slot.path),
        prefix: str = "arg",
        check: Callable[[Any], object] | None = None,
        resizable: bool = False,
        faults: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(data=data, label_suffix="")
        self.schema = schema if isinstance(schema, dict) else {}
        self.value = self._base = value
        self.raw = raw
        self._check = check or (lambda whole: require_valid(self.schema, whole, "value"))
        self.has_fixed_lists = False  # with controls for each item, and none to add one
        self._resizable = resizable
        self._resizes: dict[str, Resize] = {}  # by step
        self._room = MAX_CONTROLS
        self._objects: list[Path] = []  # required ones, which exist even with nothing in them
        self._slots: dict[str, Slot] = {}
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.schema))
        whole = [Slot((), value, {}, raw=True)]
        slots = whole if raw else list(self._walk(self.schema, (), value, required=True))
        for slot in slots:
            # In a template, a field named `rows` or `raw` would hide the form's own attribute.
            name = f"{prefix}-{path_text(slot.path) or 'value'}"
            if name in self._slots or not re.fullmatch(r"\w+-[\w.]{1,80}", name, re.ASCII):
                name = f"{prefix}-n-{len(self._slots)}"
            self._slots[name] = slot
            self.fields[name] = slot.field(caption(slot) or label)
            if slot.control is Control.TEXT and slot.nullable:
                self.fields[f"{name}-null"] = forms.BooleanField(
                    label="No value (null)", required=False, initial=slot.value is None
                )
        for item in (resize.path for resize in self._resizes.values() if not resize.adds):
            self.fields[self._names_under(item)[0]].widget.attrs["data-opens-item"] = True
        if faults and not self.is_bound:
            self.cleaned_data = {}  # Django's `add_error` expects it
            self.add_problems(Invalid(faults))

    @property
    def resizes(self) -> bool:
        return bool(self._resizes)

    @property
    def draft(self) -> str:
        """The value that the controls were built on, to be posted back with them."""
        return "" if self._base is ABSENT else json_text(self._base, indent=None)

    def rows(self) -> Iterator[tuple[forms.BoundField, forms.BoundField | None, dict[str, Resize]]]:
        """Each control, its null checkbox if it has one, and the buttons that follow it."""
        buttons: dict[str, dict[str, Resize]] = {name: {} for name in self._slots}
        for step, resize in self._resizes.items():
            buttons[self._names_under(resize.path)[-1]][step] = resize
        for name in self._slots:
            null = self[f"{name}-null"] if f"{name}-null" in self.fields else None
            yield self[name], null, buttons[name]

    def resize(self, step: str) -> Path | None:
        """Does to a valid form's value what that button says. Gives the place to look at next."""
        if not (resize := self._resizes.get(step)):
            return None
        path = resize.path if resize.adds else resize.path[:-1]
        try:
            items = reduce(getitem, path, self.value)
        except (LookupError, TypeError):
            items = None
        if items is None:  # an optional list, before its first item
            self.value = _put(self.value, path, items := [])
        if resize.adds:
            items.append({})
        else:
            del items[int(resize.path[-1])]
        return (*path, len(items) - 1) if items else path

    def focus(self, path: Path) -> None:
        for name in self._names_under(path)[:1]:
            self.fields[name].widget.attrs["data-focus"] = True

    def _names_under(self, path: Path) -> list[str]:
        return [name for name, slot in self._slots.items() if slot.path[: len(path)] == path]

    @property
    def blank(self) -> bool:
        """Whether nothing at all was entered."""
        return not any(self[name].data for name in self._slots)

    def add_problems(self, invalid: Invalid) -> None:
        """Show each fault at the control that holds its path, or else above the form."""
        places = {"".join(f"{step}." for step in s.path): name for name, s in self._slots.items()}
        unread = set(self.errors)
        for dotted, fault in invalid.fields.items():
            path = f"{dotted}.".partition(".")[2]
            place = max((p for p in places if path.startswith(p)), key=len, default=None)
            name = None if place is None else places[place]
            inner = path.removeprefix(place or "").rstrip(".")
            if name not in unread:
                self.add_error(name, escaped(f"{inner}: {fault}" if inner else fault))

    def clean(self) -> dict[str, Any]:
        value = copy.deepcopy(self.value)
        for path in self._objects:
            value = _put(value, path, {})
        for name, slot in self._slots.items():
            try:
                value = _put(value, slot.path, self._read(name, slot))
            except forms.ValidationError as error:
                self.add_error(name, error)
        self.value = value
        try:
            if value is ABSENT:
                raise Invalid({"value": REQUIRED})
            self._check(value)
        except Invalid as invalid:
            self.add_problems(invalid)
        return self.cleaned_data

    def _read(self, name: str, slot: Slot) -> Any:
        sent = self.cleaned_data.get(name)
        if sent is None:
            return slot.value
        value = slot.read(sent)
        if f"{name}-null" in self.fields:
            ticked = self.cleaned_data[f"{name}-null"]
            if slot.value is None:  # Typing counts for more than a box that was ticked already.
                return value if ticked or value is not None else ""
            if ticked:
                return None
        return value

    def _walk(
        self, schema: Any, path: Path, value: Any, required: bool, optional_parent: bool = False
    ) -> Iterator[Slot]:
        schema, nullable = self._simplify(schema)
        if value is ABSENT and self.value is ABSENT and not optional_parent:
            value = copy.deepcopy(schema.get("default", ABSENT))
        item, _ = self._simplify(schema.get("items"))
        slot = Slot(path, value, schema, required, nullable, item_type=item.get("type"))
        if self._is_table(slot, item):
            yield from self._table(slot, item, optional_parent)
            return
        members = schema.get("properties", {})
        opens = isinstance(value, dict) or value is ABSENT
        held = value if isinstance(value, dict) else {}
        keys = list(members | held)
        is_object = slot.type == "object" or (slot.type is None and members)
        # An object with no declared members is free-form, and JSON lets a person add to it.
        declared = members or not path
        fits = 0 < len(keys) <= self._room and len(path) < MAX_DEPTH
        if not (is_object and opens and declared and fits):
            yield slot
            return
        self._room -= len(keys)
        optional_parent |= value is ABSENT and not required
        if value is ABSENT and not optional_parent:
            self._objects.append(path)
        for key in keys:
            needed = key in schema.get("required", ())
            inner = members.get(key, schema.get("additionalProperties"))
            yield from self._walk(
                inner, (*path, key), held.get(key, ABSENT), needed, optional_parent
            )

    def _table(self, slot: Slot, item: dict[str, Any], optional_parent: bool) -> Iterator[Slot]:
        # A masked secret is known only by its place, so the items around one must not move.
        resizable = self._resizable and (slot.empty or not count_masks(slot.value))
        self.has_fixed_lists |= not slot.empty and bool(slot.value) and not resizable
        buttons = []
        for place, row in enumerate(() if slot.empty else slot.value):
            yield from self._walk(item, (*slot.path, place), row, True, optional_parent)
            buttons.append(Resize((*slot.path, place), adds=False))
        if not buttons and resizable:
            needed = slot.value is ABSENT and slot.required and not optional_parent
            yield replace(slot, value=[] if needed else slot.value, no_items=True)
        elif not buttons:
            yield slot
        for button in [*buttons, Resize(slot.path, adds=True)] if resizable else ():
            self._resizes[f"resize-{len(self._resizes)}"] = button

    def _is_table(self, slot: Slot, item: dict[str, Any]) -> bool:
        """Whether it is a list of objects, few enough to have a control for each member."""
        rows, members = [] if slot.empty else slot.value, item.get("properties")
        if not (members and isinstance(rows, list) and all(isinstance(r, dict) for r in rows)):
            return False
        controls = sum(len(members | row) for row in rows)
        return controls <= self._room and len(slot.path) + 1 < MAX_DEPTH

    def _simplify(self, schema: Any) -> tuple[dict[str, Any], bool]:
        """Follow references, and take "or null" out of a union."""
        schema, nullable = _readable(schema), False
        for _ in range(MAX_REFERENCES):
            union = next((word for word in ("anyOf", "oneOf", "allOf") if word in schema), "")
            if "$ref" in schema:
                try:
                    inner = self._resolver.lookup(schema.pop("$ref")).contents
                except Unresolvable:
                    break
            elif union:
                options = [o for o in schema[union] if isinstance(o, dict)]
                others = [option for option in options if option.get("type") != "null"]
                nullable |= len(others) < len(options)
                if others and all("const" in option for option in others):
                    inner = {"enum": [option["const"] for option in others]}
                elif len(others) == 1:
                    inner = others[0]
                else:
                    break
                del schema[union]
            else:
                break
            schema = _readable(inner) | schema
        if isinstance(types := schema.get("type"), list):
            nullable |= "null" in types
            kept = [name for name in types if name != "null"]
            schema["type"] = kept[0] if len(kept) == 1 else None
        return schema, nullable


def _readable(schema: Any) -> dict[str, Any]:
    """A keyword that is malformed, or of an old draft, is left out. The others still count."""
    found = schema.items() if isinstance(schema, dict) else ()
    return {key: part for key, part in found if isinstance(part, _KEYWORD_TYPES.get(key, object))}


def _put(whole: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    if isinstance(place := path[0], int):
        item = _put(whole[place], path[1:], value)
        whole[place] = None if item is ABSENT else item  # the other items keep their places
        return whole
    members = whole if isinstance(whole, dict) else {}
    if (inner := _put(members.get(path[0], ABSENT), path[1:], value)) is ABSENT:
        members.pop(path[0], None)
        return whole
    members[path[0]] = inner
    return members
