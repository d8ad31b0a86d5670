"""Periodic work: keeping the listings up to date, and retention."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from nace_review.ledger import budgets
from nace_review.reports import listing, remasking, retention
from nace_review.reports.ids import FIRST

TIME_LIMIT = 0.3  # seconds, for each job: the same thread recovers runs and expires calls
LISTING_INTERVAL = 5
RETENTION_INTERVAL = 3600


class BackgroundJobs:
    def __init__(self) -> None:
        self._list_at = self._purge_at = self._forget_at = 0.0
        self._purged_to = FIRST

    def list_calls(self, **kwargs: Any) -> None:
        now = time.monotonic()
        while self._list_at <= now > time.monotonic() - TIME_LIMIT:
            if not (listing.catch_up() or remasking.step()):
                self._list_at = now + LISTING_INTERVAL

    def forget_spending(self, **kwargs: Any) -> None:
        if self._forget_at <= time.monotonic() and not budgets.forget_old_spending():
            self._forget_at = time.monotonic() + RETENTION_INTERVAL

    def purge_threads(self, **kwargs: Any) -> None:
        now = time.monotonic()
        if not settings.RETENTION_DAYS:
            return
        cutoff = timezone.now() - timedelta(days=settings.RETENTION_DAYS)
        while self._purge_at <= now > time.monotonic() - TIME_LIMIT:
            position = retention.step(cutoff, self._purged_to)
            if position == self._purged_to:
                return
            self._purged_to = position or FIRST
            if position is None:
                self._purge_at = now + RETENTION_INTERVAL
