"""Tells the values that are made anew for each attempt at a call from its real arguments."""

from __future__ import annotations

import re
import time
from typing import Any

_NAME = re.compile(
    r"(^|_)(idempoten\w+|dedup\w*|nonce|ref|reference|uuid|guid|timestamp|ts|attempt"
    r"|(request|req|trace|correlation|transaction|txn|tx|operation|client)_(key|token|ref)"
    r"|(request|req|trace|correlation|transaction|txn|tx|operation|ref|reference)_(id|no|number)"
    r"|(created|sent|requested)_at)$"
)
_GENERATED = re.compile(
    r"(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"  # a UUID
    r"|(?<![0-9a-z])(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}(?![0-9a-z])"  # hex digits
    r"|\b(?=[A-F]*[0-9])[0-9A-F]{32}\b|\b[0-7][0-9A-HJKMNP-TV-Z]{25}\b"  # in capitals, or a ULID
    r"|(?<![\w-])(?=[\w-]*[0-9])(?=[\w-]*[a-z][A-Z])[\w-]{16,}"  # a random token
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(?!00(?!\.0*[1-9]))\d\d(\.\d+)?"  # a time that nobody chose
)
_EPOCH = re.compile(r"(?<!\d)(\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)")
_NEAR = 30 * 86400  # seconds from now within which a number is taken for a reading of the clock


def without_fresh_values(value: Any) -> Any:
    """Arguments without their ids, references, nonces and timestamps."""
    if isinstance(value, dict):
        named = ((key, item) for key, item in value.items() if not _is_fresh(key, item))
        return {key: without_fresh_values(item) for key, item in named}
    if isinstance(value, list):
        return list(map(without_fresh_values, value))
    if not isinstance(value, str | int | float):
        return value
    text = _EPOCH.sub(_unless_now, _GENERATED.sub("", str(value)))
    return value if text == str(value) else text


def _is_fresh(key: str, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()
    return not isinstance(value, dict | list) and bool(_NAME.search(words))


def _unless_now(number: re.Match[str]) -> str:
    return "" if abs(int(number[1]) - time.time()) < _NEAR else number[0]
