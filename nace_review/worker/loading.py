"""Waits for an agent that does not load just now, so that a run under way is not lost to it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager

from django.conf import settings

from gate.core.modes import Mode
from gate.core.values import clip
from gate.errors import GateError, Halted
from nace_review.agents.actions import recheck
from nace_review.errors import ReviewError
from nace_review.ledger.service import Ledger
from nace_review.runs import leases
from nace_review.worker.process import ProcessEnded

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0


async def load_with_retries(
    ledger: Ledger,
    load: Callable[[], Awaitable[None]],
    stop_clock: Callable[[], AbstractContextManager[None]],
) -> None:
    """A deploy may be half done, or an MCP server restarting.

    A run that has not begun has nothing to lose, and its developer wants the error at once.
    """
    writer = ledger.writer
    run = writer.lease.run
    give_up, pause = time.monotonic() + settings.LOAD_WAIT_SECONDS, FIRST_PAUSE
    while True:
        try:
            await load()
            break
        except Exception as error:
            begun = run.steps or ledger.history.rows
            crashed = isinstance(error, ProcessEnded) and not error.loading
            if crashed or not begun or time.monotonic() >= give_up:
                raise
            cause = explain(error)
        trouble = f"Waiting for its agent to load. {clip(ledger.masker.text(cause), 2000)}"
        with stop_clock():
            await writer.do(Mode.ASYNC, leases.note_trouble, writer.lease, trouble)
            await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)
        await writer.do(Mode.ASYNC, run.agent.refresh_from_db)  # it may have been fixed
    if run.error:
        await writer.do(Mode.ASYNC, leases.note_trouble, writer.lease, "")
    recheck(run.agent, run.version)


def explain(error: BaseException) -> str:
    ours = isinstance(error, Halted | GateError | ReviewError)
    return str(error) if ours else f"{type(error).__name__}: {error}"
