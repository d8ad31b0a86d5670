"""The threads that do the work, so that a slow receiver holds up only its own channel."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from django.db import connection

from nace_review import db
from nace_review.notifications import actions
from nace_review.notifications.models import Channel

TIDY_SECONDS = 600
log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self) -> None:
        self._gatherer = ThreadPoolExecutor(1, "notifications")
        self._running: Future[None] | None = None
        self._senders: dict[int, threading.Thread] = {}
        self._tidy_at = 0.0

    def tick(self) -> None:
        """With no channel, this is one small query, and no thread or connection is made."""
        if self._running and not self._running.done():
            return
        if channel_ids := list(Channel.objects.filter(enabled=True).values_list("id", flat=True)):
            self._running = self._gatherer.submit(_logged, self._dispatch, channel_ids)

    def _dispatch(self, channel_ids: list[int]) -> None:
        for channel_id in channel_ids:
            actions.gather(channel_id)
        self._senders = {key: each for key, each in self._senders.items() if each.is_alive()}
        due = set(actions.due_deliveries().values_list("channel", flat=True).distinct())
        for channel_id in due.intersection(channel_ids) - self._senders.keys():
            self._senders[channel_id] = db.in_background(_send_due, channel_id)
        if time.monotonic() > self._tidy_at:
            self._tidy_at = time.monotonic() + TIDY_SECONDS
            actions.forget_old()
            actions.renew_encryption()


def _send_due(channel_id: int) -> None:
    while actions.deliver_next(channel_id):
        pass


def _logged(work: Callable[..., None], *args: Any) -> None:
    try:
        work(*args)
    except Exception:
        log.exception("Notifications will be tried again")
        connection.close()


tick = Dispatcher().tick
