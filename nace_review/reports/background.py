"""Periodic work: keeping the listings up to date, and retention. Each says if more is waiting."""

import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from nace_review.reports import listing, remasking, retention
from nace_review.reports.ids import FIRST

TIME_LIMIT = 0.3  # seconds, for each job: the same thread recovers runs and expires calls
_purged_to = FIRST


def list_calls() -> bool:
    stop = time.monotonic() + TIME_LIMIT
    while listing.catch_up() or remasking.step():
        if time.monotonic() > stop:
            return True
    return False


def purge_threads() -> bool:
    global _purged_to
    stop = time.monotonic() + TIME_LIMIT
    while settings.RETENTION_DAYS:
        before, cutoff = _purged_to, timezone.now() - timedelta(days=settings.RETENTION_DAYS)
        position = retention.step(cutoff, before)
        _purged_to = position or FIRST
        if position in (None, before) or time.monotonic() > stop:
            return position is not None
    return False
