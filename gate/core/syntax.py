"""Parsing Python's own source, from any thread."""

from __future__ import annotations

import ast
from contextlib import suppress


def parsed(source: bytes | str) -> ast.Module:
    """Python 3.11 raises SystemError if another thread parses at the same moment."""
    for _ in range(10):
        with suppress(SystemError):
            return ast.parse(source)
    return ast.parse(source)
