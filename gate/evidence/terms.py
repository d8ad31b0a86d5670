"""Terms for an index of tools' outputs. One that holds a destination has all of its terms.

A term is a word, or four digits in a row once all else is left out, since numbers get spaced.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any
from zlib import crc32

from gate.evidence.arguments import values_of
from gate.evidence.needles import needles_for
from gate.evidence.spelling import fold, unescape, unmask
from gate.evidence.tracing import MAX_DESTINATIONS

_WORD = re.compile("[a-z0-9]+")
_NOT_DIGITS = re.compile("[^0-9]+")


def terms_of(output: str, scope: str) -> list[int]:
    """`scope` keeps one conversation's terms apart from another's."""
    spellings = {fold(text := unescape(output)), fold(unmask(text))}
    return _hashed(
        (term for each in spellings for term in (*_WORD.findall(each), *_digits(each))), scope
    )


def search_terms(args: Any, scope: str) -> list[list[int]]:
    """For each part of each destination that tracing looks for, the terms to look up."""
    destinations = dict.fromkeys((v.text, v.kind) for v in values_of(args) if v.kind)
    found = {
        tuple(
            _hashed(_digits(needle.text) if needle.is_number else _WORD.findall(needle.text), scope)
        )
        for text, kind in islice(destinations, MAX_DESTINATIONS)
        for needle in needles_for(fold(unmask(unescape(text))), kind)
    }
    return [list(terms) for terms in found]


def _digits(text: str) -> set[str]:
    digits = _NOT_DIGITS.sub("", text)
    return {digits[start : start + 4] for start in range(len(digits) - 3)}


def _hashed(terms: Iterable[str], scope: str) -> list[int]:
    seed = crc32(scope.encode())
    return sorted({crc32(term.encode(), seed) >> 1 for term in {"", *terms}})
