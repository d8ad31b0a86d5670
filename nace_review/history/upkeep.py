"""History's periodic work: keeping the listings up to date, and retention."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from nace_review.history import listing, retention, rewording
from nace_review.history.ids import FIRST

SHARE_OF_A_TICK = 0.3  # seconds, for each job: the same thread recovers runs and expires calls
LISTING_REST = 5
RETENTION_REST = 3600


class Upkeep:
    def __init__(self) -> None:
        self._list_at = self._purge_at = 0.0
        self._purged_to = FIRST

    def list_calls(self, **kwargs: Any) -> None:
        now = time.monotonic()
        while self._list_at <= now > time.monotonic() - SHARE_OF_A_TICK:
            if not (listing.catch_up() or rewording.step()):
                self._list_at = now + LISTING_REST

    def purge_threads(self, **kwargs: Any) -> None:
        now = time.monotonic()
        if not settings.RETENTION_DAYS:
            return
        cutoff = timezone.now() - timedelta(days=settings.RETENTION_DAYS)
        while self._purge_at <= now > time.monotonic() - SHARE_OF_A_TICK:
            position = retention.step(cutoff, self._purged_to)
            if position == self._purged_to:
                return
            self._purged_to = position or FIRST
            if position is None:
                self._purge_at = now + RETENTION_REST
