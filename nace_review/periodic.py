"""The work that each process which executes runs does from time to time."""

import logging
import math
import time

from django.utils.module_loading import import_string

from nace_review import db

ONCE = math.inf
# Each job, and the seconds until its next turn. One that returns true has more to do, and gets the
# next tick too. A job must be quick, and safe to run in several processes at once.
JOBS = {
    "audit.chain.seal_if_due": 0,
    "ledger.assignments.escalate_overdue": 0,
    "ledger.budgets.forget_old_spending": 3600,
    "streams.log.expire": 30,
    "front_desk.children.wake_parents": 0,
    "worker.store.sweep": 60,
    "notifications.dispatcher.tick": 0,
    "reports.background.list_calls": 5,
    "reports.background.purge_threads": 3600,
    "judging.shadow.start": ONCE,
    "api.agent_server.starting.start_due": 0,
    "api.agent_server.schedules.renew_in_background": ONCE,
    "api.agent_server.schedules.tick": 0,
}
log = logging.getLogger(__name__)


class Schedule:
    def __init__(self) -> None:
        self._jobs = {name: import_string(f"nace_review.{name}") for name in JOBS}
        self._due = dict.fromkeys(JOBS, 0.0)

    def tick(self) -> None:
        """A job that fails holds up no other, and is tried again at the next tick."""
        for name, job in self._jobs.items():
            try:
                if self._due[name] <= time.monotonic() and not job():
                    self._due[name] = time.monotonic() + JOBS[name]
            except db.Unreachable:
                raise
            except Exception:
                log.exception("The periodic job %s failed", name)
