"""A thread's messages, calls and interrupts in the order of events, a stretch at a time."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from gate.core.media import scrub_media
from gate.core.messages import Message
from gate.masking.masker import Masker
from nace_review import db
from nace_review.agents.inputs import read_input
from nace_review.ledger import masking
from nace_review.ledger.models import Call
from nace_review.runs.models import Interrupt, Run, RunMessage

STRETCH = 100  # rows on a page that has just been opened
GROWN = 200  # and on one that has been watched

_TIMES = """
SELECT created_at, min(created_at) OVER () AS earliest FROM (
    SELECT created_at FROM runs_runmessage WHERE run_id = ANY(%(runs)s)
    UNION ALL SELECT created_at FROM ledger_call WHERE run_id = ANY(%(runs)s)
    UNION ALL SELECT created_at FROM runs_interrupt WHERE run_id = ANY(%(runs)s) AND NOT carded
) everything
WHERE created_at < coalesce(%(before)s::timestamptz, 'infinity')
ORDER BY created_at DESC LIMIT %(limit)s
"""


@dataclass
class Entry:
    """One item of the timeline. Take its text from `shown`, which is masked."""

    kind: str  # run, line, call or interrupt
    row: Any
    shown: dict[str, Any] = field(default_factory=dict)
    reply: Entry | None = None  # for a call: the message that answered it

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.row.id}"


@dataclass
class _Asked:
    """A call as the model's message has it."""

    place: int
    made: dict[str, Any]
    reply: Entry | None = None


@dataclass(frozen=True)
class Stretch:
    entries: list[Entry]
    since: datetime | None
    has_earlier: bool


def read_stretch(
    runs: QuerySet[Run],
    masker: Masker,
    user_input: Collection[str],
    *,
    since: datetime | None,
    before: datetime | None,
) -> Stretch:
    """The latest rows before a time. `since` keeps a watched page from losing its first ones."""
    ids = list(runs.values_list("id", flat=True))
    times = db.query(_TIMES, {"runs": ids, "before": before, "limit": GROWN if since else STRETCH})
    if not times:
        return Stretch([], None, False)
    newest, oldest = times[0]["created_at"], times[-1]["created_at"]
    first = min(max(oldest, since or oldest), newest)
    has_earlier = times[0]["earliest"] < first
    within = {"run__in": ids, "created_at__gte": first}
    if before:
        within["created_at__lt"] = before
    lines: defaultdict[Any, list[RunMessage]] = defaultdict(list)
    others: defaultdict[Any, list[Call | Interrupt]] = defaultdict(list)
    for line in RunMessage.objects.filter(**within):
        lines[line.run_id].append(line)
    calls = Call.objects.filter(**within).detailed()
    rows: list[Call | Interrupt] = [*calls, *Interrupt.objects.filter(carded=False, **within)]
    for row in rows:
        others[row.run_id].append(row)
    entries: list[Entry] = []
    shown = ("status", "started_by", "created_at", "input", "said")
    present = runs.filter(id__in={*lines, *others}).only(*shown)
    for run in present.order_by("id"):
        if run.created_at >= first or not has_earlier or entries:
            entries.append(Entry("run", run))
        events = list(_in_order(lines[run.id], others[run.id], masker))
        if run.input is not None:
            _attribute(events, read_input(run.input, user_input, run.said), masker)
        entries += events
    return Stretch(entries, first, has_earlier)


def _in_order(lines: list[RunMessage], others: list[Any], masker: Masker) -> Iterator[Entry]:
    """Messages are saved a moment late, so time alone would put a call before its own message."""
    said = [_line(line, masker) for line in lines]
    asked: defaultdict[Any, deque[_Asked]] = defaultdict(deque)
    unanswered: defaultdict[Any, deque[_Asked]] = defaultdict(deque)
    for place, entry in enumerate(said, 1):
        # A graph that calls a tool itself may write no reply, and an id may come again.
        for made in entry.shown["tool_calls"]:
            unanswered[made["id"]].clear()
        for made in entry.shown["tool_calls"]:
            asked[made["id"]].append(_Asked(place, made))
            unanswered[made["id"]].append(asked[made["id"]][-1])
        if (call_id := entry.row.message.get("tool_call_id")) and unanswered[call_id]:
            unanswered[call_id].popleft().reply = entry
    times = [line.created_at for line in lines]
    after: defaultdict[int, list[Entry]] = defaultdict(list)
    place = next((n for n, line in enumerate(lines) if line.message["role"] != "user"), len(lines))
    for row in sorted(others, key=lambda row: row.created_at):
        entry = _call(row, masker) if isinstance(row, Call) else _interrupt(row, masker)
        if asks := entry.kind == "call" and row.tool_call_id and asked[row.tool_call_id]:
            ask = asks.popleft()
            place, entry.reply = ask.place, ask.reply
            said[place - 1].shown["tool_calls"].remove(ask.made)
        else:
            place = max(place, bisect_right(times, row.created_at))
        after[place].append(entry)
    replies = {each.reply.key for entries in after.values() for each in entries if each.reply}
    yield from after[0]
    for place, entry in enumerate(said, 1):
        if entry.key not in replies:
            yield entry
        yield from after[place]


def _attribute(entries: list[Entry], sent: list[Message], masker: Masker) -> None:
    """A human message that the graph wrote, or that the input holds as data, is not the user's."""
    roles = {masker.text(scrub_media(message.text)): message.role for message in sent}
    for shown in (entry.shown for entry in entries if entry.kind == "line"):
        if shown["role"] == "system" and roles.get(shown["text"]) == "input":
            shown["role"] = "input"
        elif shown["role"] == "user":
            shown["role"] = roles.get(shown["text"]) or _role_with_files(shown["text"], roles)


def _role_with_files(text: str, roles: Mapping[str, str]) -> str:
    """A message's attached files follow its words."""
    files = (each for each, role in roles.items() if role == "input" and text.endswith(f"\n{each}"))
    return roles.get(text.removesuffix(f"\n{next(files, '')}"), "delegate")


def _line(line: RunMessage, masker: Masker) -> Entry:
    return Entry("line", line, masking.masked_message(line.message, masker))


def _call(call: Call, masker: Masker) -> Entry:
    masking.conceal_call(call, masker)
    shown = {
        "args": call.final_args,
        "reason": call.reason,
        "message": call.message,
        "text": (call.result or {}).get("text"),
    }
    return Entry("call", call, shown)


def _interrupt(interrupt: Interrupt, masker: Masker) -> Entry:
    masking.conceal_interrupt(interrupt, masker)
    return Entry("interrupt", interrupt, {"value": interrupt.value, "answer": interrupt.answer})
