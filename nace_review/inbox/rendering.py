"""Any JSON value as readable HTML. Whatever is folded away says so, and can be opened."""

from __future__ import annotations

import re
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from gate.core.text import counted
from gate.kinds.sql import looks_like_sql
from nace_review.inbox.highlighting import highlighted
from nace_review.inbox.text import json_text, visible

FOLD_CHARACTERS = 900
FOLD_LINES = 16
FOLD_ITEMS = 40
# Deeper than this, columns get too narrow to read, and indented JSON does better.
MAX_DEPTH = 4

# A fold that hides less than this saves no room.
SPARE_CHARACTERS, SPARE_LINES, SPARE_ITEMS = 200, 4, 5
_LANGUAGES = {
    **dict.fromkeys(("command", "commands", "cmd", "shell", "bash", "script"), "bash"),
    **{name: name for name in ("sql", "python", "javascript", "diff", "html")},
    "code": "python",
    "function": "javascript",
    "patch": "diff",
    "source": "",
    "regex": "",
}
_LOOKS_LIKE_JSON = re.compile(r"(null|true|false|-?\d+(\.\d+)?([eE][-+]?\d+)?|\[\]|\{\}|\".*\")")


def render_value(value: Any, key: str = "", depth: int = 0) -> SafeString:
    """`key` is the name that the value goes by, which tells code from prose."""
    if isinstance(value, str):
        return _string(value, key.lower())
    if not isinstance(value, dict | list | tuple) or not value:
        return format_html('<code class="literal">{}</code>', json_text(value))
    if depth >= MAX_DEPTH:
        return render_text(json_text(value), code=True, language="json")
    count = FOLD_ITEMS if len(value) > FOLD_ITEMS + SPARE_ITEMS else len(value)
    if isinstance(value, dict):
        pairs = list(value.items())
        rows = ((visible(str(k)), render_value(v, str(k), depth + 1)) for k, v in pairs[:count])
        html = format_html(
            '<dl class="object">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
        )
        rest: Any = dict(pairs[count:])
    else:
        items = ((render_value(item, key, depth + 1),) for item in value[:count])
        # From 0, as in the paths that name an item.
        listed = format_html_join("", "<li>{}</li>", items)
        html = format_html('<ol class="array" start="0">{}</ol>', listed)
        rest = value[count:]
    if not rest:
        return html
    block = format_html('<div class="code">{}</div>', json_text(rest))
    return html + _folded(counted(len(rest), "more item"), block)


def render_text(
    text: str, *, code: bool = False, brief: bool = False, language: str = ""
) -> SafeString:
    """Text with its line breaks. Code in a `language` is highlighted."""
    part = 2 if brief else 1
    head = "\n".join(text[: FOLD_CHARACTERS // part].split("\n")[: FOLD_LINES // part])
    if len(head) < len(text) and (space := head.rfind(" ", -30)) > 0 and text[len(head)] != "\n":
        head = head[: space + 1]
    if len(text) - len(head) <= SPARE_CHARACTERS and text.count("\n", len(head)) <= SPARE_LINES:
        head = text
    style = "code" if code else "string"
    html = format_html('<div class="{}">{}</div>', style, highlighted(head, language))
    if rest := text[len(head) :]:
        block = format_html('<div class="{}">{}</div>', style, highlighted(rest, language))
        html += _folded(counted(len(rest), "more character"), block)
    return html


def has_fold(html: SafeString) -> bool:
    """Whether part of a rendered value is folded away. Its own text is escaped, so can't match."""
    return '<details class="fold"' in html


def _string(text: str, key: str) -> SafeString:
    if looks_like_sql(text) or key in _LANGUAGES:
        return render_text(text, code=True, language=_LANGUAGES.get(key, "sql"))
    # Quotes tell "5" from 5, and show spaces at either end.
    unclear = not text or text != text.strip() or _LOOKS_LIKE_JSON.fullmatch(text)
    if unclear and len(text) <= FOLD_CHARACTERS and text.count("\n") < FOLD_LINES:
        return format_html('<div class="string"><q>{}</q></div>', visible(text))
    return render_text(text)


def _folded(what: str, html: SafeString) -> SafeString:
    return format_html('<details class="fold"><summary>{}</summary>{}</details>', what, html)
