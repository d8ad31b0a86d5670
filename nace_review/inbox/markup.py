"""An agent's Markdown or HTML, for reading. Nothing in it loads, links or hides."""

from __future__ import annotations

import re
from functools import cache
from html.parser import HTMLParser
from typing import Any

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from nace_review.inbox.text import visible

MAX_LENGTH = 20_000
_HTML = re.compile(r"<(html|body|div|p|br|a|table|ul|h[1-6]|img)\b[^<>]{0,2000}>", re.IGNORECASE)
_BREAKS = {"p", "div", "br", "tr", "li", "h1", "h2", "h3", "h4"}


def render_markdown(text: str) -> SafeString:
    """A link or a picture stays as it was typed, so its address shows."""
    if len(text) > MAX_LENGTH:
        return SafeString(f'<div class="string">{visible(text)}</div>')
    return SafeString(f'<div class="prose">{_markdown().render(text)}</div>')


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("zero", {"breaks": True}).enable(
        ["heading", "list", "emphasis", "backticks", "fence", "blockquote", "hr", "newline"]
    )

    def around(before: str, after: str) -> Any:
        return lambda _, tokens, at, *rest: before + visible(tokens[at].content) + after

    def fence(_: Any, tokens: Any, at: int, *rest: Any) -> str:
        text = f"{tokens[at].info}\n{tokens[at].content}".strip("\n")
        return f'<div class="code">{visible(text)}</div>'

    parser.add_render_rule("text", around("", ""))
    parser.add_render_rule("code_inline", around("<code>", "</code>"))
    parser.add_render_rule("fence", fence)
    # The page's own headings keep their meaning.
    parser.add_render_rule("heading_open", lambda *_: '<p class="prose-heading">')
    parser.add_render_rule("heading_close", lambda *_: "</p>")
    return parser


def reading_of(body: str) -> str:
    """The words of an HTML mail, with each link's address after it. Empty for any other text."""
    if len(body) > MAX_LENGTH or not _HTML.search(body):
        return ""
    reader = _HtmlReader()
    reader.feed(body)
    reader.close()
    return re.sub(r" *\n\s*\n *", "\n\n", "".join(reader.parts)).strip()


class _HtmlReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(reversed(attrs))  # A browser takes the first of a name.
        if tag in _BREAKS:
            self.parts.append("\n• " if tag == "li" else "\n")
        elif tag == "a":
            self._link = given.get("href") or ""
        elif tag == "img":
            self.parts.append(f"[picture from {given.get('src')}]")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._link:
            self.parts.append(f" ({self._link})")
        elif tag in ("td", "th"):
            self.parts.append(" ")
        elif tag in ("p", "ul", "ol", "table", "h1", "h2", "h3", "h4"):
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("style", "script"):
            self.parts.append(re.sub(r"\s+", " ", data))
