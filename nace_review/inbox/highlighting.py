"""Code as HTML, with every character of it kept and visible."""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby

from django.utils.safestring import SafeString
from pygments import lexers, token
from pygments.lexer import Lexer

from gate.kinds.kind import words
from nace_review.inbox.text import visible

MAX_LENGTH = 20_000  # Some lexers take quadratic time.
_ENDINGS = {
    **{name: name for name in words("py js ts go rs rb java c cpp sh sql css html json toml")},
    "jsx": "js",
    "tsx": "ts",
    "h": "c",
    "yml": "yaml",
    "yaml": "yaml",
}
_STYLES = (
    (token.Comment, "comment"),
    (token.String, "string"),
    (token.Number, "number"),
    (token.Keyword, "keyword"),
    (token.Operator, "keyword"),
    (token.Name.Builtin, "keyword"),
    (token.Name.Tag, "keyword"),
    (token.Generic.Inserted, "string"),
    (token.Generic.Deleted, "number"),
)


def highlighted(text: str, language: str) -> SafeString:
    """`language` is a name that Pygments knows. With none, the text is left plain."""
    if not language or len(text) > MAX_LENGTH:
        return visible(text)
    tokens = [
        (_style(kind), part) for _, kind, part in _lexer(language).get_tokens_unprocessed(text)
    ]
    if "".join(part for _, part in tokens) != text:
        return visible(text)
    html = []
    for style, run in groupby(tokens, key=lambda each: each[0]):
        shown = visible("".join(part for _, part in run))
        lines = (line and f'<span class="tok-{style}">{line}</span>' for line in shown.split("\n"))
        html.append("\n".join(lines) if style else shown)
    return SafeString("".join(html))


def file_lines(text: str, path: str) -> list[SafeString]:
    """Highlighted by the file's ending."""
    html = highlighted(text, _ENDINGS.get(path.rpartition(".")[2].lower(), ""))
    return [SafeString(line) for line in html.removesuffix("\n").split("\n")]


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer:
    return lexers.get_lexer_by_name(language)


def _style(kind: tuple[str, ...]) -> str:
    return next((style for family, style in _STYLES if kind in family), "")
