"""How to recognise a value in a text: exactly for the user's words, generously for a tool's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gate.evidence.destinations import LETTER
from gate.evidence.findings import DestinationKind

Span = tuple[int, int]

MAX_NEAR_MISSES = 200  # places where the value is only part of a longer one
_MAX_PIECES = 40

_SCHEME = re.compile(r"(?:[a-z][a-z0-9+]{1,15}://|//)?(?:www\.)?")
_NUMBER_SPACING = re.compile(r"[\s.()+\u2010-\u2015-]")
_NUMBER_GAP = r"[\s.()\u2010-\u2015-]{0,12}+"
_SEPARATORS = re.compile(r"([.@])")
_SPELT_OUT = {
    ".": r"\s{0,12}+[\[({]?(?:\.|dot)[\])}]?\s{0,12}+",
    "@": r"\s{0,12}+[\[({]?(?:@|at)[\])}]?\s{0,12}+",
}

_LETTER = re.compile(f"[{LETTER}]")
_NUMBER_BEFORE = re.compile(r"\d[.,:/-]\Z")
_NUMBER_AFTER = re.compile(r"[.,:/-]\d")
_ZERO_CENTS = re.compile(r"\.0+(?!\d)")
_JOINED_BEFORE = re.compile(rf"(?:[{LETTER}_]|[{LETTER}][.+%@'-])\Z")
_JOINED_AFTER = re.compile(rf"[{LETTER}_]|[.+@-][{LETTER}]")
_LINK_BEFORE = re.compile(rf"(?:\A|[^{LETTER}_.@/=-])(?:[a-z][a-z0-9+]{{1,15}}://)?(?:www\.)?\Z")
_LINK_AFTER = re.compile(
    r"/?[.,;:!?)\]}'*]*+(?:[\s<>\"`\0\u2018-\u201d\u3000-\u9fff\uff00-\uffef]|\Z)|\]\("
)
_GROUP_BEFORE = re.compile(r"\d[ -]\Z")
_GROUP_AFTER = re.compile(r"[ -]\d")


@dataclass(frozen=True, slots=True)
class Needle:
    text: str  # folded
    kind: DestinationKind | None = None
    tail: bool = False  # the end of a number, which other digits may precede

    @property
    def is_number(self) -> bool:
        return self.kind in (DestinationKind.ACCOUNT, DestinationKind.PHONE) and self.text.isalnum()

    def find(self, text: str, *, exact: bool) -> Span | None:
        """The first place where a folded text holds this value, and not just a longer one."""
        spans = list(islice(self._literal(text), 1))
        if spans and self._stands_alone(text, *spans[0], exact):
            return spans[0]
        for places in (
            self._literal(text) if spans else iter(()),
            self._spread(text, exact),
        ):
            for tried, span in enumerate(places):
                if self._stands_alone(text, *span, exact):
                    return span
                if tried == MAX_NEAR_MISSES:
                    # Decoys must neither cost time nor hide a destination in a tool's output.
                    return span if self.kind and not exact else None
        return None

    def _literal(self, text: str) -> Iterator[Span]:
        start = text.find(self.text) if self.text else -1
        while start >= 0:
            yield start, start + len(self.text)
            start = text.find(self.text, start + len(self.text))

    def _spread(self, text: str, exact: bool) -> Iterator[Span]:
        """Places where the value is spaced, wrapped or spelt out. Cheap tests come first."""
        if self.is_number:
            if len(self.text) > _MAX_PIECES or not all(c in text for c in set(self.text)):
                return
            pattern = _NUMBER_GAP.join(self.text)
        elif self.kind in (DestinationKind.LINK, DestinationKind.ADDRESS):
            pieces = _SEPARATORS.split(self.text, _MAX_PIECES)
            if exact or len(self.text) > 300 or not all(piece in text for piece in pieces[::2]):
                return
            pattern = "".join(_SPELT_OUT.get(piece) or re.escape(piece) for piece in pieces)
        else:
            words = self.text.split(maxsplit=_MAX_PIECES)
            if len(words) < 2 or len(self.text) > 300 or not all(word in text for word in words):
                return
            pattern = r"\s{1,40}+".join(map(re.escape, words))
        yield from (match.span() for match in re.finditer(pattern, text))

    def _stands_alone(self, text: str, start: int, end: int, exact: bool) -> bool:
        before, after = text[max(0, start - 30) : start], text[end : end + 12]
        if self.is_number:
            if exact and end - start > len(self.text):
                if _GROUP_BEFORE.search(before) or _GROUP_AFTER.match(after):
                    return False
            elif not exact:
                return (self.tail or not before[-1:].isdigit()) and not after[:1].isdigit()
        if exact and self.kind is DestinationKind.LINK:
            return bool(_LINK_BEFORE.search(before) and _LINK_AFTER.match(after))
        if exact and self.kind:
            return not (_JOINED_BEFORE.search(before) or _JOINED_AFTER.match(after))
        if self.text.replace(".", "").isdigit():
            if _NUMBER_BEFORE.search(before):
                return False
            if "." in self.text:
                after = after.lstrip("0")
            if _NUMBER_AFTER.match(after) and not _ZERO_CENTS.match(after):
                return False
        return not (
            (_LETTER.match(before[-1:]) and _LETTER.match(self.text))
            or (_LETTER.match(after) and _LETTER.match(self.text[-1]))
        )


def needles_for(folded: str, kind: DestinationKind | None) -> list[Needle]:
    """The value itself, then ever smaller parts of it that still say where it leads."""
    if kind is DestinationKind.LINK:
        return [Needle(part, kind) for part in _link_parts(folded)]
    if kind in (DestinationKind.ACCOUNT, DestinationKind.PHONE):
        number = _NUMBER_SPACING.sub("", folded)
        if number.isalnum() and any(map(str.isdigit, number)):
            # The model may add a country code to a number, or drop its leading zero.
            tail = (
                [Needle(number[-9:], kind, tail=True)]
                if number.isdigit() and 9 < len(number) < 14
                else []
            )
            return [Needle(number, kind), *tail]
    if kind in (DestinationKind.HANDLE, DestinationKind.RECIPIENT):
        return [Needle(folded.lstrip("@#") or folded, kind)]
    if kind is DestinationKind.ADDRESS and "+" in folded:
        mailbox, _, domain = folded.rpartition("@")
        return [
            Needle(folded, kind),
            Needle(f"{mailbox.partition('+')[0]}@{domain}", kind),
        ]
    return [Needle(folded, kind)]


def _link_parts(link: str) -> list[str]:
    """A model that leaks data adds it to a link: in the query, the path or a subdomain."""
    whole = link[_SCHEME.match(link).end() :].rstrip("/") or link  # type: ignore[union-attr]
    page = re.split(r"[?#]", whole, maxsplit=1)[0].rstrip("/")
    authority, *folders = page.split("/", 3)
    host = authority.rpartition("@")[2].partition(":")[0].strip(".")
    parts = [whole, whole.partition("=")[0], page]
    parts += ["/".join([authority, *folders[:depth]]) for depth in (2, 1)]
    parts.append(host)
    labels = host.split(".")
    if len(labels) > 2 and not labels[-1].isdigit():
        under_country = len(labels[-1]) == 2 and len(labels[-2]) <= 3  # as in co.uk
        parts.append(".".join(labels[-3 if under_country else -2 :]))
    return [part for part in dict.fromkeys(parts) if part]
