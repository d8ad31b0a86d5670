"""Encrypts text, under a key that comes from the installation's secret key."""

from __future__ import annotations

import base64

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

PREFIX = "fernet:"
_SALT = "notification channels"  # its first use; another would make those unreadable


class Unreadable(str):
    """Empty text, standing for a value under another key. Saving it leaves that value as it is."""

    stored: str


def _cipher(*secret_keys: str) -> MultiFernet:
    """It encrypts with the first key, and decrypts with any."""
    keys = (salted_hmac(_SALT, "", key, algorithm="sha256").digest() for key in secret_keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def encrypt(text: str) -> str:
    return text and PREFIX + _cipher(settings.SECRET_KEY).encrypt(text.encode()).decode()


def decrypt(stored: str, *secret_keys: str) -> str:
    if not stored.startswith(PREFIX):  # empty, or in a database that is yet to be migrated
        return stored
    try:
        return _cipher(*secret_keys).decrypt(stored.removeprefix(PREFIX)).decode()
    except InvalidToken:
        unreadable = Unreadable()
        unreadable.stored = stored
        return unreadable


def is_current(stored: str) -> bool:
    """Whether it is encrypted, and needs no fallback key."""
    return stored.startswith(PREFIX) and bool(decrypt(stored, settings.SECRET_KEY))
