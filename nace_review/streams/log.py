"""Writing and reading the events of streams. An event is stored before any client gets it."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

import orjson
from django.utils import timezone

from nace_review import db
from nace_review.runs import events
from nace_review.runs.leases import Write
from nace_review.runs.models import Thread
from nace_review.streams.models import Batch, ClientRun, EndReason, Part

SQL = db.statements(__file__)
KEPT = timedelta(hours=24)  # after its run's end
PAGE = 200  # batches
MAX_NOTICE = 2**16  # characters of a batch that go with the news of it
MAX_EVENT = 256 * 2**20  # characters, with its gaps filled

# Where in the data it is, whether a "list", a "dict" or "one" value, a group, ranges of its parts.
Gap = tuple[list[str | int], str, str, list[tuple[int, int]]]


class StreamEvent(NamedTuple):
    mode: str
    namespace: list[str]
    data: Any
    gaps: list[Gap]


def dumps(value: Any) -> str:
    """What no client could parse, a lone surrogate, becomes a question mark."""
    try:
        return orjson.dumps(value, tuple).decode()
    except TypeError:
        text = json.dumps(value, ensure_ascii=False, default=lambda x: json.loads(orjson.dumps(x)))
        return text.encode(errors="replace").decode()


def topic(stream: Any) -> str:
    return f"stream {stream}"


def append(batches: list[dict[str, Any]]) -> dict[UUID, bool]:
    """For each run whose lease is held: whether its batch went in, or must be given again."""
    rows = db.query(SQL.append, {"batches": dumps(batches)})
    return {row["run"]: row["written"] for row in rows}


def appending(thread_id: str, batch: dict[str, Any]) -> Write:
    """For the statement that frees or ends its run."""
    params = {"thread": thread_id, "batches": dumps([batch])}
    return Write(SQL.along, params, lambda: announce(batch, hurry=False))


def announce(batch: dict[str, Any], *, hurry: bool = True) -> None:
    """Once it is stored."""
    if batch["events"]:
        size = len(batch["events"]) + sum(len(part[3]) for part in batch["parts"])
        along = {name: batch[name] for name in ("events", "parts")} if size < MAX_NOTICE else {}
        events.notify(topic(batch["stream"]), hurry=hurry, number=batch["number"], **along)


def digests(thread_id: str) -> dict[str, list[str]]:
    return {row["group"]: row["digests"] for row in db.query(SQL.digests, [thread_id])}


def so_far(stream: Any) -> tuple[int, dict[str, str]]:
    """The number of its last batch, and what it has told of calls and interrupts."""
    (row,) = db.query(SQL.so_far, [stream])
    told = (json.loads(each).items() for each in row["told"] or ())
    return row["last"] or 0, dict(pair for each in told for pair in each)


def batches(stream: Any, after: int) -> list[tuple[int, str]]:
    return [(row["number"], row["events"]) for row in db.query(SQL.batches, [stream, after, PAGE])]


class KnownParts:
    """Some of a thread's parts, as JSON text that is never parsed."""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self.texts: dict[tuple[str, int], str] = {}

    def lacks(self, gaps: Iterable[Gap]) -> list[tuple[str, int, int]]:
        """Each is a group and a range."""
        texts, wanted = self.texts, []
        for _, _, group, ranges in gaps:
            for first, beyond in ranges:
                absent = (number for number in range(first, beyond) if (group, number) not in texts)
                if (start := next(absent, None)) is not None:
                    wanted.append((group, start, beyond))
        return list(dict.fromkeys(wanted))

    def fetch(self, wanted: Collection[tuple[str, int, int]]) -> None:
        if wanted:
            columns = map(list, zip(*wanted, strict=True))
            rows = db.query(SQL.parts, [*columns, self._thread_id])
            self.texts.update(((row["group"], row["number"]), row["json"]) for row in rows)

    def fill(self, data: Any, gaps: Iterable[Gap]) -> Any:
        """Changes the data, which is then fit only for `orjson`. KeyError: a part is gone."""
        holder, size = [data], 0
        for path, kind, group, ranges in gaps:
            items = []
            for first, beyond in ranges:
                more = [self.texts[group, number] for number in range(first, beyond)]
                items += more
                if (size := size + sum(map(len, more))) > MAX_EVENT:
                    raise OverflowError(f"An event is over {MAX_EVENT >> 20} MB.")
            if kind == "dict":
                text = "{" + ",".join(item[1:-1] for item in items if item != "{}") + "}"
            else:
                text = items[0] if kind == "one" else "[" + ",".join(items) + "]"
            parent: Any = holder
            *above, last = [0, *path]
            for step in above:
                parent = parent[step]
            parent[last] = orjson.Fragment(text)
        return holder[0]


def last_state(thread: Thread) -> Any:
    """Its values as a client's run last left them. None if another kind of run came after."""
    if thread.state is None:
        return None
    data, gaps = json.loads(thread.state)
    parts = KnownParts(thread.id)
    parts.fetch(parts.lacks(gaps))
    return parts.fill(data, gaps)


def expire() -> None:
    """A failed run's events stay, since it can be retried and would then add to them."""
    db.query(SQL.expire, {"cutoff": timezone.now() - KEPT})


def purge(threads: Collection[str]) -> None:
    runs = ClientRun.objects.filter(thread__in=threads)
    Batch.objects.filter(stream__in=runs.values("id")).delete()
    Part.objects.filter(thread__in=threads).delete()
    runs.exclude(unstarted=None).update(unstarted=None, ending=EndReason.INTERRUPTED)
    runs.update(metadata={}, options={}, cancel_reason=None)
    Thread.objects.filter(id__in=threads).update(state=None)
