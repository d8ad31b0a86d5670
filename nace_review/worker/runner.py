"""Executes runs: inside the server in embedded mode, and inside each Celery worker otherwise."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import uvloop
from django.conf import settings
from django.db import connection

from gate.errors import GateError, HookError
from gate.langchain import hook
from nace_review import db
from nace_review.ledger.decisions import expire_overdue
from nace_review.ledger.judge import shared_judge
from nace_review.periodic import Schedule
from nace_review.runs import events, leases, wake
from nace_review.runs.models import RunStatus
from nace_review.streams import inquiries
from nace_review.worker import actions
from nace_review.worker.attempt import Attempt
from nace_review.worker.inquiries import answer, answer_row
from nace_review.worker.supervisor import Supervisor
from nace_review.worker.waiting import Stay

BEAT = 1.0  # seconds
GRACE = 20.0  # how long a tool may take to finish when the process is told to stop
LAST_WRITES = 3.0  # and how long its runs then get to go back to the queue
log = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self.id = uuid4()
        self.attempts: set[Attempt] = set()
        self.supervisor = Supervisor()
        self._staying: set[Stay] = set()
        self._answered_at: dict[UUID, datetime] = {}  # by lease
        self._wanted: set[UUID] = set()
        self._closing = False
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []
        self._reported = 0.0
        self._schedule = Schedule()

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
        self._loop = uvloop.new_event_loop()
        self._looping = threading.Thread(target=self._loop.run_forever, name="runs", daemon=True)
        self._looping.start()
        if not settings.EMBEDDED:
            events.use_loop(self._loop)
        wake.wake_locally(self.submit)
        inquiries.answer_locally(lambda asked: self._on_loop(answer(self.supervisor, **asked)))
        # A thread each, so that a slow sweep can't cost any run its lease.
        for duty in (self._beat, self._sweep, self._supervise):
            thread = threading.Thread(target=self._repeat, args=[duty], daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self, hurried: Callable[[], bool] = lambda: False) -> None:
        """Lets running tools finish, unless hurried, and hands every run back to the queue."""
        self._closing = True
        wake.wake_locally(None)
        inquiries.answer_locally(None)
        if any(each.requests.runs_a_tool for each in list(self.attempts)):
            log.warning("Stopping. Tools that are running get %d s to finish.", GRACE)
        deadline = time.monotonic() + GRACE
        while (self.attempts or self._wanted) and time.monotonic() < deadline + LAST_WRITES:
            if hurried():
                deadline = min(deadline, time.monotonic())
            for attempt in list(self.attempts):
                attempt.writer.halt("The worker is stopping.", requeue=True)
                if time.monotonic() > deadline or not attempt.requests.runs_a_tool:
                    self._loop.call_soon_threadsafe(attempt.cut_off)
            time.sleep(0.02)
        self._stopped.set()
        for thread in self._threads:
            thread.join(GRACE)
        self._on_loop(self.supervisor.stop()).result()
        if not settings.EMBEDDED:
            self._on_loop(events.flush()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._looping.join()  # uvloop can crash a process that exits while it runs
        self._loop.close()
        with suppress(*db.Unreachable):
            db.call(actions.sign_off, self.id)

    def submit(self, run_id: UUID) -> None:
        """From any thread, and at once. A run that there is no room for is left to the sweeps."""
        if not self._closing and self._room() > 0:
            self._wanted.add(run_id)
            db.executor.submit(self._take_up, run_id)

    def inquire(self, key: UUID) -> None:
        """From any thread: answers a web process's question, unless another worker has."""
        if not self._closing:
            self._on_loop(answer_row(self.supervisor, key))

    def _room(self) -> int:
        working = len(self.attempts) - len(self._staying)
        return int(settings.MAX_RUNS) - working - len(self._wanted)

    def _on_loop(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _take_up(self, run_id: UUID) -> None:
        try:
            if claim := db.reconnecting(leases.claim, run_id):
                attempt = db.reconnecting(self._prepare, claim)
                self.attempts.add(attempt)
                self._on_loop(self._advance(attempt))
        except db.Unreachable:
            pass  # a sweep finds it again
        except BaseException:
            log.exception("A run could not be taken up", extra={"run": str(run_id)})
        finally:
            self._wanted.discard(run_id)

    def _prepare(self, claim: leases.ClaimedRun) -> Attempt:
        try:
            return Attempt(claim, self.judge, self._staying)
        except db.Unreachable:
            raise
        except Exception as error:  # it would be the same for every worker, for ever
            cause = f"A worker could not take up the run ({type(error).__name__}). See its log."
            leases.stop_run(claim.lease.run, RunStatus.FAILED, error=cause)
            raise

    async def _advance(self, attempt: Attempt) -> None:
        try:
            again = await attempt.advance(self.supervisor)
        finally:
            self.attempts.discard(attempt)
        if again and self._closing:
            wake.wake(attempt.run.id)
        elif again:
            self.submit(attempt.run.id)
        await attempt.leave()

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
        attempts = list(self.attempts)
        held = leases.renew([attempt.writer.lease for attempt in attempts]) if attempts else {}
        for attempt in attempts:
            lease: Any = attempt.run.lease
            if lease not in held:
                attempt.writer.halt("The run's lease has ended.", requeue=True)
            elif not attempt.count_time():
                limit = attempt.run.agent.max_seconds
                attempt.writer.halt(f"The run reached its time limit of {limit} seconds.")
            elif not attempt.writer.stop or attempt.busy:
                if held[lease] != self._answered_at.get(lease):  # in case the event was lost
                    self._loop.call_soon_threadsafe(attempt.stay.wake)
                continue
            self._loop.call_soon_threadsafe(attempt.cut_off)
        self._answered_at = held
        self._report()

    def _supervise(self) -> None:
        self._on_loop(self.supervisor.check()).result()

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
        for key in inquiries.unclaimed():
            self.inquire(key)
        self._schedule.tick()
