"""A channel's address and secret, which are stored encrypted."""

from __future__ import annotations

from typing import Any

from django.conf import settings
from django.db import models

from nace_review.encryption import Unreadable, decrypt, encrypt

OTHER_KEY = (
    "Its address was saved under another secret key. Add that key to "
    "NACE_REVIEW_SECRET_KEY_FALLBACKS, or enter the address again."
)


class EncryptedText(models.TextField):
    def from_db_value(self, value: str, *context: Any) -> str:
        return decrypt(value, settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)

    def get_prep_value(self, value: Any) -> str:
        return value.stored if isinstance(value, Unreadable) else encrypt(value)
