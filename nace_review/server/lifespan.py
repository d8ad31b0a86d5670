"""What starts and stops with a web process."""

import asyncio
import logging
import sys
import threading
import time

from django.conf import settings
from django.urls import get_resolver

from gate.tuning import tune_gc
from nace_review import db
from nace_review.runs import events
from nace_review.runs.outside import end_lapsed
from nace_review.server.handlers import Receive, Scope, Send
from nace_review.server.postgres import Postgres, PostgresError

logger = logging.getLogger(__name__)


class Lifespan:
    # uvicorn has one exit code for every failed start, so `serve` reads the real one here.
    exit_code: int | str | None = None
    _hurried = False

    def hurry(self) -> None:
        """Stop without waiting for the tools that are running."""
        self._hurried = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        events.use_loop(asyncio.get_running_loop())
        stopping = threading.Event()
        if settings.EMBEDDED:
            # Late, so that a web process of scaled mode starts without LangGraph.
            from nace_review.worker.runner import Runner

            runner = Runner()
            try:
                await asyncio.to_thread(runner.start)
            except SystemExit as refusal:
                self.exit_code = refusal.code
                await send({"type": "lifespan.startup.failed"})
                return
            threading.Thread(target=keep_postgres_up, args=[stopping], daemon=True).start()
        # Or the first request would load the views, while the time for a renewal ran out.
        await asyncio.to_thread(lambda: get_resolver().url_patterns)
        threading.Thread(target=watch_processes, args=[stopping], daemon=True).start()
        tune_gc()
        await send({"type": "lifespan.startup.complete"})

        await receive()
        stopping.set()
        if gateway := sys.modules.get("nace_review.api.mcp.app"):  # if any client has come
            await gateway.close()
        if settings.EMBEDDED:
            await asyncio.to_thread(runner.stop, lambda: self._hurried)
        await send({"type": "lifespan.shutdown.complete"})


def keep_postgres_up(stopping: threading.Event) -> None:
    postgres = Postgres(settings.DATA_DIR)
    while not stopping.wait(1):
        if postgres.pid() is None:
            logger.warning("The embedded Postgres stopped; starting it again")
            try:
                postgres.start()
            except PostgresError as error:
                logger.error("%s", error)


def watch_processes(stopping: threading.Event) -> None:
    """For a web process: only one that could have taken a renewal may say that none came."""
    listening_since = began = time.time()  # which, like a lease, runs on while the machine sleeps
    while not stopping.wait(1):
        before, began = began, time.time()
        if not 0 < began - before < 1 + settings.LEASE_SECONDS / 4:  # this process stood still
            listening_since = began
        try:
            if began - listening_since > settings.LEASE_SECONDS:
                db.call(end_lapsed)
            else:
                db.call(db.query, "SELECT 1")
        except db.Unreachable:
            listening_since = time.time()
        except Exception:
            logger.exception("Lapsed outside runs could not be ended")
