"""The bodies of responses that last as long as a run, or as long as a client listens."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.api.agent_server import starting, wire
from nace_review.api.agent_server.following import Check, Follower, runs_of, until_end
from nace_review.api.agent_server.modes import Modes
from nace_review.errors import ReviewError
from nace_review.server.handlers import hung_up
from nace_review.streams import log

Body = AsyncGenerator[bytes, None]
WRITE = 2**16  # bytes that are gathered for one write
START, UNKNOWN = (-1, 0), (-2, 0)  # both before any event
_EVENT_ID = re.compile(r"(?:(\d{1,9})-)?(\d{1,12})-(\d{1,9})")
logger = logging.getLogger(__name__)


def place_of(last_event_id: str) -> tuple[int, tuple[int, int]]:
    """The run, by its place in its thread, and the place in that run's stream."""
    if last_event_id in ("", "-", "-1", "0"):
        return 0, START
    if not (found := _EVENT_ID.fullmatch(last_event_id)):
        return 0, UNKNOWN
    return int(found[1] or 0), (int(found[2]), int(found[3]))


def gathered(frames: Iterable[bytes]) -> Iterator[bytes]:
    ready = bytearray()
    for frame in frames:
        ready += frame
        if len(ready) > WRITE:
            yield bytes(ready)
            ready.clear()
    if ready:
        yield bytes(ready)


async def of_run(
    follower: Follower, modes: Collection[str], after: tuple[int, int], canceller: Actor | None
) -> Body:
    with _cancelling(follower, canceller):
        async with aclosing(_frames(follower, modes, after)) as frames:
            async for data in frames:
                yield data


async def _frames(
    follower: Follower, modes: Collection[str], after: tuple[int, int], prefix: str = ""
) -> Body:
    options = follower.run.options
    asked = modes or options.get("stream_mode", ["values"])
    shown = Modes(follower.parts, asked, options.get("stream_subgraphs", False), after)
    if after == UNKNOWN:
        yield wire.event("gap", {"reason": "unknown_id"}, "")
    async with aclosing(follower.pages(linger=bool(prefix))) as pages:
        async for page in pages:
            frames = (
                wire.event(name, data, f"{prefix}{place[0]}-{place[1]}")
                for place, name, data in shown.frames(page)
            )
            for data in gathered(frames) if page else [wire.HEARTBEAT]:
                yield data


async def of_thread(
    thread_id: str, first: int, after: tuple[int, int], modes: Collection[str], check: Check
) -> Body:
    """`modes` are a thread's: without `run_modes`, only each run's start and end, or its values."""
    asked = [] if "run_modes" in modes else ["values" if "state_update" in modes else "none"]
    yield wire.HEARTBEAT
    async with aclosing(runs_of(thread_id, first, check)) as runs:
        async for place, follower in runs:
            if follower is None:
                yield wire.HEARTBEAT
                continue
            frames = _frames(follower, asked, after if place == first else START, f"{place}-")
            async with aclosing(frames):
                async for data in frames:
                    yield data


async def result(follower: Follower, canceller: Actor | None) -> Body:
    """JSON may begin with white space, which keeps a long wait alive."""
    with _cancelling(follower, canceller):
        async with aclosing(until_end(follower)) as beats:
            async for _ in beats:
                yield b"\n"
    yield log.dumps(await follower.result()).encode()


async def with_last_error(body: Body) -> Body:
    """A database that is away breaks the connection instead, so that the client rejoins."""
    try:
        async with aclosing(body):
            async for data in body:
                yield data
    except ReviewError as refusal:
        yield wire.event("error", {"error": type(refusal).__name__, "message": str(refusal)}, "")
    except (LookupError, OverflowError) as error:
        logger.warning("A stream's event could not be rebuilt: %s", type(error).__name__)
        message = "An event of this run was removed with its thread's content, or is too large."
        yield wire.event("error", {"error": "EventLost", "message": message}, "")


@contextmanager
def _cancelling(follower: Follower, actor: Actor | None) -> Iterator[None]:
    """If the client hangs up. A server that stops leaves the run for it to rejoin."""
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        if actor and hung_up() and not follower.ended:
            cancel = partial(starting.cancel, follower.run, actor, rollback=False)
            db.executor.submit(db.reconnecting, cancel)
        raise
