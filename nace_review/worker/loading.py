"""Waits for an agent that does not load just now, so that a run under way is not lost to it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings

from gate.core.modes import Mode
from gate.core.values import clip
from gate.errors import LoadError
from nace_review.agents.actions import recheck
from nace_review.runs import leases
from nace_review.worker.ledger import HostedLedger

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0
_LOADING = "loading"  # among what a ledger waits for, which stops the run's clock


async def load_with_retries(ledger: HostedLedger, load: Callable[[], Awaitable[Any]]) -> Any:
    """What `load` gives. A deploy may be half done, or an MCP server restarting.

    A run that has not begun has nothing to lose, and its developer wants the error at once.
    """
    writer = ledger.writer
    run = writer.lease.run
    give_up, pause = time.monotonic() + settings.LOAD_WAIT_SECONDS, FIRST_PAUSE
    while True:
        try:
            graph = await load()
            break
        except Exception as error:
            if not (run.steps or ledger.history.rows) or time.monotonic() >= give_up:
                raise
            kind = "" if isinstance(error, LoadError) else f"{type(error).__name__}: "
            cause = clip(ledger.masker.text(f"{kind}{error}"), 2000)
        ledger.waiting.add(_LOADING)
        await writer.do(
            Mode.ASYNC, leases.note_trouble, writer.lease, f"Waiting for its agent to load. {cause}"
        )
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)
        await writer.do(Mode.ASYNC, run.agent.refresh_from_db)  # it may have been fixed
    ledger.waiting.discard(_LOADING)
    if run.error:
        await writer.do(Mode.ASYNC, leases.note_trouble, writer.lease, "")
    if run.agent.load_error:
        recheck(run.agent, run.agent.version)
    return graph
