"""Makes the writes of one leaseholder, and stops them all once one has failed for good."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from django.conf import settings
from django.db import IntegrityError

from gate.core.modes import Mode
from gate.errors import Halted
from nace_review import db
from nace_review.runs.leases import Lease, LeaseLost

T = TypeVar("T")


@dataclass(frozen=True)
class Stop:
    requeue: bool  # another attempt reads the truth afresh and goes on; else the run fails
    reason: str  # whole, since a secret that is cut in two can no longer be masked


class Writer:
    """`stop` is kept here, not only raised, since an agent's code can catch anything."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.stop: Stop | None = None
        self._background: set[asyncio.Task[None]] = set()

    def halt(self, reason: str, *, requeue: bool = False) -> Halted:
        self.stop = self.stop or Stop(requeue, reason)
        return Halted(self.stop.reason)

    def require_going(self) -> None:
        if self.stop:
            raise Halted(self.stop.reason)

    async def do(self, mode: Mode, work: Callable[..., T], *args: Any) -> T:
        self.require_going()
        return await self.do_anyway(mode, work, *args)

    def do_later(self, work: Callable[[], None]) -> None:
        """In the background. If it fails, `stop` says why."""

        async def quietly() -> None:
            with suppress(Halted):
                await self.do(Mode.ASYNC, work)

        self._background.add(task := asyncio.create_task(quietly()))
        task.add_done_callback(self._background.discard)

    async def do_anyway(self, mode: Mode, work: Callable[..., T], *args: Any) -> T:
        """Waits out a restart of Postgres, for as long as a lease lasts."""
        deadline, pause = time.monotonic() + settings.LEASE_SECONDS, 0.0
        while True:
            try:
                if mode is Mode.BLOCKING:
                    return db.call(work, *args)
                return await mode.offload(db.executor, db.reconnecting, work, *args)
            except db.Unreachable as error:
                if time.monotonic() > deadline:
                    raise self.halt("The database can't be reached.", requeue=True) from error
                await mode.sleep(pause)
                pause = min(pause + 0.05, 0.5)
            except (LeaseLost, IntegrityError) as error:
                # A constraint refuses a write that was tried again after it had in fact gone in.
                raise self.halt(str(error), requeue=True) from error
            except Exception as error:
                reason = f"A value of this run can't be stored or read: {error}"
                raise self.halt(reason) from error
