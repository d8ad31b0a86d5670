"""One form control for one place in a JSON value."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

from django import forms

from gate.core.text import escaped, is_plain
from gate.evidence.findings import Path
from nace_review.inbox.diff import ABSENT, identical
from nace_review.inbox.text import json_text, visible

_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}
_JSON_HINTS = {"array": 'A JSON list, such as ["a", "b"].', "object": "A JSON object."}


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return result


def parse_json(text: str) -> Any:
    """Strict JSON: no NaN, no infinity, and no key given twice."""

    def number(digits: str) -> float:
        if not math.isfinite(value := float(digits)):
            raise ValueError(f"{digits[:20]} is not a number that JSON can hold")
        return value

    try:
        return json.loads(
            text, parse_float=number, parse_constant=number, object_pairs_hook=unique_keys
        )
    except RecursionError:
        raise forms.ValidationError("This JSON is nested too deeply.") from None
    except ValueError as error:
        raise forms.ValidationError(f"This is not valid JSON: {error}.") from None


class Control(Enum):
    CHOICE = "choice"
    NUMBER = "number"
    TEXT = "text"
    LINES = "lines"  # a list of texts or of numbers, one to a line
    JSON = "json"


@dataclass(frozen=True)
class Slot:
    """A place in the value, what it holds now, and its schema with references followed."""

    path: Path
    value: Any
    schema: dict[str, Any]
    required: bool = True
    nullable: bool = False
    raw: bool = False
    item_type: Any = None  # of a list's items, if the schema says
    no_items: bool = False  # a list of objects, which a button adds to

    @property
    def type(self) -> Any:
        if self.schema.keys() & {"anyOf", "oneOf", "allOf"}:
            return None
        return self.schema.get("type", _TYPE_NAMES.get(type(self.value)))

    @property
    def empty(self) -> bool:
        return self.value is ABSENT or self.value is None

    @property
    def choices(self) -> list[Any]:
        options = [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")
        options = list(options or ([True, False] if self.type == "boolean" else []))
        if options:
            for extra in (None if self.nullable else ABSENT, self.value):
                if extra is not ABSENT and not any(identical(extra, option) for option in options):
                    options.append(extra)
        return options

    @property
    def control(self) -> Control:
        if self.raw:
            return Control.JSON
        if self.choices:
            return Control.CHOICE
        if self.type in ("integer", "number") and (self.empty or type(self.value) in (int, float)):
            return Control.NUMBER
        if self.type == "string" and (self.empty or self._typable):
            return Control.TEXT
        return Control.LINES if self.type == "array" and self._line_type else Control.JSON

    @property
    def _line_type(self) -> str | None:
        """What each line stands for, if the list reads back from lines exactly as it is."""
        items = [] if self.empty else self.value
        if not isinstance(items, list):
            return None
        declared = "number" if self.item_type == "integer" else self.item_type
        types = {_TYPE_NAMES.get(type(item)) for item in items} | {declared}
        if types == {"number"}:
            return "number"
        return "string" if types == {"string"} and all(map(_fits_a_line, items)) else None

    @property
    def _crlf(self) -> bool:
        value = self.value
        return isinstance(value, str) and 0 < value.count("\r\n") == value.count("\n")

    @property
    def _typable(self) -> bool:
        """Whether a text box would show all of the value, and send it back as it is."""
        if not isinstance(self.value, str):
            return False
        text = self.value.replace("\r\n", "\n") if self._crlf else self.value
        return is_plain(text)

    @property
    def text(self) -> str:
        """What the control holds at first."""
        control = self.control
        if self.value is ABSENT or (
            self.value is None and control not in (Control.JSON, Control.CHOICE)
        ):
            return ""
        if control is Control.LINES:
            return "\n".join(map(str, self.value))
        if control is Control.TEXT:
            return str(self.value).replace("\r\n", "\n")
        return json_text(self.value, indent=None if control is Control.CHOICE else 2)

    def read(self, sent: str) -> Any:
        """The value that the control's text stands for. Untouched text is the value as it was."""
        sent, control = sent.replace("\r\n", "\n"), self.control
        if sent == self.text:
            return self.value
        if control is Control.TEXT:
            return sent.replace("\n", "\r\n") if self._crlf else sent
        if control is Control.LINES:
            return self._read_lines([line.strip() for line in sent.split("\n") if line.strip()])
        if not sent.strip():
            return None if self.nullable and control is Control.NUMBER else ABSENT
        try:
            return parse_json(sent)
        except forms.ValidationError:
            if control is Control.NUMBER:
                raise forms.ValidationError("Enter a number, such as 12 or 0.5.") from None
            raise

    def _read_lines(self, lines: list[str]) -> list[Any]:
        try:
            return lines if self._line_type == "string" else list(map(parse_json, lines))
        except forms.ValidationError:
            raise forms.ValidationError("Enter one number on each line.") from None

    def field(self, label: str) -> forms.Field:
        notes = [str(self.schema.get("description", ""))]
        if self.control is Control.LINES:
            notes.append("One item on each line.")
        if self.no_items:
            notes.append("None yet.")
        elif self.control is Control.JSON and not self.raw:
            quoted = "Written as JSON, in quotes, so that every character shows."
            hint = _JSON_HINTS.get(str(self.type), "Written as JSON.")
            notes.append(quoted if isinstance(self.value, str) else hint)
        return forms.Field(
            label=escaped(label),
            # Django prints help text as it is, so it is made safe here.
            help_text=visible(" ".join(filter(None, notes))),
            initial=self.text,
            required=False,
            widget=self._widget(),
        )

    def _widget(self) -> forms.Widget:
        control, text = self.control, self.text
        if self.no_items:
            return forms.HiddenInput()
        if control is Control.CHOICE:
            options = [(json_text(option, indent=None), _label(option)) for option in self.choices]
            if self.value is ABSENT or not self.required:
                options.insert(0, ("", "Choose…" if self.required else "Not set"))
            return forms.Select(choices=options)
        attrs = {"autocomplete": "off", "spellcheck": "false"}
        if control is Control.NUMBER:
            return forms.TextInput(attrs | {"class": "mono"})
        if control is Control.TEXT and self.path and len(text) <= 70 and "\n" not in text:
            # Not an <input>, which would put pasted paragraphs on one line.
            return forms.Textarea(attrs | {"rows": "1", "class": "short", "data-enter-sends": ""})
        rows = min(max(text.count("\n") + 1 + len(text) // 80, 3), 18)
        style = {"class": "mono"} if control is Control.JSON else {}
        return forms.Textarea(attrs | style | {"rows": str(rows)})


def _fits_a_line(text: str) -> bool:
    return bool(text) and text == text.strip() and is_plain(text) and not {"\n", "\t"} & set(text)


def _label(option: Any) -> str:
    return escaped(option) if isinstance(option, str) and option else json_text(option, indent=None)
