"""Untrusted text for pages, with its hidden characters shown."""

from __future__ import annotations

import json
import re
from html import escape
from typing import Any

from django.utils.safestring import SafeString

from gate.core.text import escape_of, replace_hidden


def visible(text: str) -> SafeString:
    """HTML in which markup is inert and each hidden character is a marked escape."""
    html = replace_hidden(escape(text), lambda c: f'<span class="esc">{escape_of(c)}</span>')
    html = html.replace('</span><span class="esc">', "")
    # A no-break space on its own is everyday writing: it is shown, but not as a warning.
    return SafeString(re.sub(r'"esc"(?=>\\u(?:00a0|202f)<)', '"esc esc-quiet"', html))


def json_text(value: Any, *, indent: int | None = 2) -> str:
    """JSON that reads well, and that a browser's form sends back unchanged."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=str)
    return replace_hidden(text, lambda char: json.dumps(char)[1:-1].replace("\x7f", "\\u007f"))
