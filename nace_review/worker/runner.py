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

from gate import hook
from gate.errors import GateError, HookError
from gate.gate import Gate
from nace_review import db
from nace_review.agents.middleware import bridge_sync_middleware
from nace_review.runs import wake
from nace_review.runs.actions import expire_overdue, leases
from nace_review.runs.judging import shared_judge
from nace_review.ticks import tick
from nace_review.worker import actions
from nace_review.worker.engine import Engine
from nace_review.worker.keeper import Fate
from nace_review.worker.leg import Leg

BEAT = 1.0  # seconds
GRACE = 20.0  # how long a tool may take to finish when the process is told to stop
log = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self.id = uuid4()
        self.legs: set[Leg] = set()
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
            log.critical("Check NACE_API_KEY and NACE_BASE_URL. %s", error)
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
        if any(leg.gate.busy for leg in list(self.legs)):
            log.warning("Stopping. Tools that are running get %d s to finish.", GRACE)
        patience = time.monotonic() + GRACE
        while self.legs or self._wanted:
            overdue = hurried() or time.monotonic() > patience
            for leg in list(self.legs):
                leg.keeper.halt(Fate.REQUEUE, "The worker is stopping.")
                if overdue or not leg.gate.busy:
                    with suppress(*db.Unreachable):
                        db.call(self._abandon, leg)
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
        return int(settings.MAX_RUNS) - len(self.legs) - len(self._wanted)

    def _take_up(self, run_id: UUID) -> None:
        try:
            if claim := db.reconnecting(leases.claim, run_id):
                leg = db.reconnecting(self._prepare, claim)
                self.legs.add(leg)
                self.engine.launch(leg, self._advance)
        except db.Unreachable:
            pass  # a sweep finds it again
        except BaseException:
            log.exception("A run could not be taken up", extra={"run": str(run_id)})
        finally:
            self._wanted.discard(run_id)

    def _prepare(self, claim: leases.Claim) -> Leg:
        try:
            return Leg(claim, self.judge)
        except db.Unreachable:
            raise
        except Exception as error:  # it would be the same for every worker, for ever
            cause = f"A worker could not take up the run ({type(error).__name__}). See its log."
            leases.fail(claim.lease, cause)
            raise

    async def _advance(self, leg: Leg) -> None:
        try:
            again = await leg.advance()
        finally:
            self.legs.discard(leg)
        if again:
            self.submit(leg.run.id)

    def _abandon(self, leg: Leg) -> None:
        """Ends a halted leg from outside, whether or not its code lets itself be cancelled."""
        self.legs.discard(leg)
        try:
            if leg.give_up():
                wake.wake(leg.run.id)
        finally:
            self.engine.cancel(leg)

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
        if legs := list(self.legs):
            held = leases.renew([leg.lease for leg in legs])
            for leg in legs:
                if leg.run.lease not in held:
                    leg.keeper.halt(Fate.REQUEUE, "The run's lease has ended.")
                    self.legs.discard(leg)
                    self.engine.cancel(leg)
                elif not leg.count_time():
                    limit = leg.run.agent.max_seconds
                    leg.keeper.halt(
                        Fate.FAIL, f"The run reached its time limit of {limit} seconds."
                    )
                    self._abandon(leg)
        self._watch_loop()
        self._report()

    def _watch_loop(self) -> None:
        """A thread can't be stopped, so a blocked loop is left behind with its culprit."""
        seconds, culprit = self.engine.blocked_for()
        if seconds < settings.BLOCKED_LOOP_SECONDS:
            return
        log.error("An agent blocked the event loop", extra={"run": culprit and str(culprit.run.id)})
        stranded, blocked, self.engine = list(self.legs), self.engine, Engine()
        if culprit:
            reason = f"The agent blocked the event loop for {seconds:.0f} seconds."
            culprit.keeper.halt(Fate.FAIL, f"{reason} Make its slow work async, or its node sync.")
        for leg in stranded:
            leg.keeper.halt(Fate.REQUEUE, "Another run blocked the event loop.")
            leg.task = None  # it is cancelled with its own loop, if that ever turns again
            self.legs.discard(leg)
        blocked.stop()
        for leg in stranded:
            self._abandon(leg)

    def _report(self) -> None:
        if time.monotonic() - self._reported > 5:
            actions.report(self.id, len(self.legs))
            self._reported = time.monotonic()

    def _sweep(self) -> None:
        leases.recover()
        expire_overdue()
        for run_id in leases.unclaimed(older_than=BEAT / 2, limit=max(self._room(), 0)):
            if run_id not in self._wanted:
                self.submit(run_id)
        for _, result in tick.send_robust(self):
            if isinstance(result, db.Unreachable):
                raise result
