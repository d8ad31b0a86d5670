"""Executes runs: inside the server in embedded mode, and inside each Celery worker otherwise."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection

from gate.errors import GateError, HookError
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.langchain.hook.sync_middleware import bridge_sync_middleware
from nace_review import db
from nace_review.ledger.decisions import expire_overdue
from nace_review.ledger.judge import shared_judge
from nace_review.periodic import every_second
from nace_review.runs import leases, wake
from nace_review.runs.models import RunStatus
from nace_review.worker import actions
from nace_review.worker.attempt import Attempt
from nace_review.worker.engine import Engine

BEAT = 1.0  # seconds
GRACE = 20.0  # how long a tool may take to finish when the process is told to stop
log = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self.id = uuid4()
        self.attempts: set[Attempt] = set()
        self._wanted: set[UUID] = set()
        self._closing = False
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []
        self._reported = 0.0

    def start(self) -> None:
        """Exits with 78, before it takes up any run, unless tool calls pass through the gate."""
        try:
            hook.install()
            hook.self_test()
        except (HookError, AttributeError) as error:
            log.critical("The gate's self-test failed: %s", error)
            raise SystemExit(os.EX_CONFIG) from error
        try:
            self.judge = shared_judge()
        except GateError as error:
            log.critical("Check NACE_REVIEW_JUDGE, NACE_API_KEY and NACE_BASE_URL. %s", error)
            raise SystemExit(os.EX_CONFIG) from error
        db.call(actions.notice_restore)
        bridge_sync_middleware()
        hook.set_default(Gate.refusing())
        self.engine = Engine()
        wake.wake_locally(self.submit)
        # Two threads, so that a slow sweep can't cost any run its lease.
        for name, duty in (("heartbeat", self._beat), ("sweep", self._sweep)):
            thread = threading.Thread(target=self._repeat, args=[duty], name=name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self, hurried: Callable[[], bool] = lambda: False) -> None:
        """Lets running tools finish, unless hurried, and hands every run back to the queue."""
        self._closing = True
        wake.wake_locally(None)
        if any(attempt.gate.busy for attempt in list(self.attempts)):
            log.warning("Stopping. Tools that are running get %d s to finish.", GRACE)
        patience = time.monotonic() + GRACE
        while self.attempts or self._wanted:
            overdue = hurried() or time.monotonic() > patience
            for attempt in list(self.attempts):
                attempt.writer.halt("The worker is stopping.", requeue=True)
                if overdue or not attempt.gate.busy:
                    with suppress(*db.Unreachable):
                        db.call(self._abandon, attempt)
            if overdue:
                break
            time.sleep(0.02)
        self._stopped.set()
        for thread in self._threads:
            thread.join(GRACE)
        self.engine.stop()
        hook.set_default(None)
        with suppress(*db.Unreachable):
            db.call(actions.sign_off, self.id)

    def submit(self, run_id: UUID) -> None:
        """From any thread, and at once. A run that there is no room for is left to the sweeps."""
        if not self._closing and self._room() > 0:
            self._wanted.add(run_id)
            db.executor.submit(self._take_up, run_id)

    def _room(self) -> int:
        return int(settings.MAX_RUNS) - len(self.attempts) - len(self._wanted)

    def _take_up(self, run_id: UUID) -> None:
        try:
            if claim := db.reconnecting(leases.claim, run_id):
                attempt = db.reconnecting(self._prepare, claim)
                self.attempts.add(attempt)
                self.engine.launch(attempt, self._advance)
        except db.Unreachable:
            pass  # a sweep finds it again
        except BaseException:
            log.exception("A run could not be taken up", extra={"run": str(run_id)})
        finally:
            self._wanted.discard(run_id)

    def _prepare(self, claim: leases.Claim) -> Attempt:
        try:
            return Attempt(claim, self.judge)
        except db.Unreachable:
            raise
        except Exception as error:  # it would be the same for every worker, for ever
            cause = f"A worker could not take up the run ({type(error).__name__}). See its log."
            leases.stop_run(claim.lease.run, RunStatus.FAILED, error=cause)
            raise

    async def _advance(self, attempt: Attempt) -> None:
        try:
            again = await attempt.advance()
        finally:
            self.attempts.discard(attempt)
        if again:
            self.submit(attempt.run.id)

    def _abandon(self, attempt: Attempt) -> None:
        """Ends a halted attempt from outside, whether or not its code lets itself be cancelled."""
        self.attempts.discard(attempt)
        try:
            if attempt.give_up():
                wake.wake(attempt.run.id)
        finally:
            self.engine.cancel(attempt)

    def _repeat(self, duty: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            try:
                db.reconnecting(duty)
            except db.Unreachable:
                log.warning("The database can't be reached")
            except Exception:
                log.exception("Periodic work failed")
            self._stopped.wait(BEAT)
        connection.close()

    def _beat(self) -> None:
        if attempts := list(self.attempts):
            held = leases.renew([attempt.lease for attempt in attempts])
            for attempt in attempts:
                if attempt.run.lease not in held:
                    attempt.writer.halt("The run's lease has ended.", requeue=True)
                    self.attempts.discard(attempt)
                    self.engine.cancel(attempt)
                elif not attempt.count_time():
                    limit = attempt.run.agent.max_seconds
                    attempt.writer.halt(f"The run reached its time limit of {limit} seconds.")
                    self._abandon(attempt)
        self._watch_loop()
        self._report()

    def _watch_loop(self) -> None:
        """A thread can't be stopped, so a blocked loop is left behind with its culprit."""
        seconds, culprit = self.engine.blocked_for()
        if seconds < settings.BLOCKED_LOOP_SECONDS:
            return
        log.error("An agent blocked the event loop", extra={"run": culprit and str(culprit.run.id)})
        stranded, blocked, self.engine = list(self.attempts), self.engine, Engine()
        if culprit:
            reason = f"The agent blocked the event loop for {seconds:.0f} seconds."
            culprit.writer.halt(f"{reason} Make its slow work async, or its node sync.")
        for attempt in stranded:
            attempt.writer.halt("Another run blocked the event loop.", requeue=True)
            attempt.task = None  # it is cancelled with its own loop, if that ever turns again
            self.attempts.discard(attempt)
        blocked.stop()
        for attempt in stranded:
            self._abandon(attempt)

    def _report(self) -> None:
        if time.monotonic() - self._reported > 5:
            actions.report(self.id, len(self.attempts))
            self._reported = time.monotonic()

    def _sweep(self) -> None:
        leases.recover()
        expire_overdue()
        for run_id in leases.unclaimed(older_than=BEAT / 2, limit=max(self._room(), 0)):
            if run_id not in self._wanted:
                self.submit(run_id)
        for _, result in every_second.send_robust(self):
            if isinstance(result, db.Unreachable):
                raise result
