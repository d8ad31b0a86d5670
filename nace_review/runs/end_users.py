"""How an end user is stored. What rules read stays plain, and the rest may hold their tokens."""

from __future__ import annotations

import json
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from gate.core.call import NO_END_USER
from gate.errors import Halted
from nace_review.encryption import decrypt, encrypt, is_current

END_USER = "end user "  # before their identity, as an actor's name. No account's has a space.
_REST = "encrypted"


def encrypted(user: dict[str, Any]) -> dict[str, Any]:
    return {name: user[name] for name in NO_END_USER} | {_REST: encrypt(json.dumps(user))}


def decrypted(stored: dict[str, Any] | None) -> Any:
    """All that `authenticate` returned. It is for the project's own code only."""
    if not stored or _REST not in stored:
        return stored
    if text := decrypt(stored[_REST], settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS):
        return json.loads(text)
    raise Halted(
        "Its end user was saved under another secret key. "
        "Add that key to NACE_REVIEW_SECRET_KEY_FALLBACKS."
    )


def renew_encryption(rows: QuerySet[Any], field: str) -> None:
    """So that an earlier secret key can go."""
    for key, stored in rows.exclude(**{field: None}).values_list("pk", field):
        old = _REST in stored and not is_current(stored[_REST])
        if old and (text := decrypt(stored[_REST], *settings.SECRET_KEY_FALLBACKS)):
            rows.filter(pk=key, **{field: stored}).update(**{field: encrypted(json.loads(text))})
