"""`{% load nace %}`: the ways to put what agents and tools wrote on a page.

{{ text|visible }}          inline, with hidden characters as marked escapes
{{ text|escaped }}          the same without markup, for <title> and attributes
{{ value|preview:80 }}      any value on one line, cut with a mark
{{ value|json_text }}       indented JSON, for <pre class="code">
{% show_text text %}        a block of text; a long one folds (code=True; brief=True folds sooner)
{% show_value value %}      any JSON value
{% show_diff before after %}
{% badge call.status %}     a status, ruling or execution
{{ 0.4|percent }} {{ 0.4|score }}
"""

from __future__ import annotations

from typing import Any

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from gate.core.text import escaped
from nace_review.inbox import diff, rendering, text

register = template.Library()
register.filter("json_text", text.json_text)
register.simple_tag(rendering.render_value, name="show_value")

_LABELS = {"unknown": "Outcome unknown", "started": "Running"}


def _string(value: Any) -> str:
    return "" if value is None else str(value)


@register.filter
def visible(value: Any) -> SafeString:
    return text.visible(_string(value))


@register.filter("escaped")
def escaped_value(value: Any) -> str:
    return escaped(_string(value))


@register.filter
def preview(value: Any, length: int = 80) -> SafeString:
    if isinstance(value, dict):
        line = ", ".join(f"{k}: {text.json_text(v, indent=None)}" for k, v in value.items())
    else:
        line = value if isinstance(value, str) else text.json_text(value, indent=None)
    return text.visible(line[:length].replace("\n", " ") + ("…" if len(line) > length else ""))


@register.filter
def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


@register.filter
def score(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


@register.simple_tag
def show_text(value: Any, code: bool = False, brief: bool = False) -> SafeString:
    return rendering.render_text(_string(value), code=code, brief=brief)


@register.simple_tag
def show_diff(before: Any, after: Any) -> SafeString:
    tags = {"add": "ins", "del": "del"}
    lines = format_html_join(
        "",
        '<{0} class="diff-{1}">{2}</{0}>',
        ((tags.get(x.kind, "div"), x.kind, text.visible(x.text)) for x in diff.diff(before, after)),
    )
    if not lines:
        return SafeString('<p class="muted">Nothing is changed.</p>')
    return format_html('<div class="diff">{}</div>', lines)


@register.simple_tag
def badge(status: Any, label: str = "") -> SafeString:
    word = str(status)
    label = label or _LABELS.get(word) or word.replace("_", " ").capitalize()
    return format_html('<span class="badge badge-{}">{}</span>', word, label)
