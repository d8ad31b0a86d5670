"""A thread's messages, calls and interrupts in the order of events, a page at a time."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from gate.core.media import scrub_media
from gate.core.messages import Message
from gate.masking.masker import Masker
from nace_review.agents.inputs import read_input
from nace_review.ledger import masking
from nace_review.ledger.models import Call
from nace_review.runs.models import Interrupt, Run, RunMessage

ROWS = 100  # rows on a page that has just been opened
WATCHED_ROWS = 200  # and on one that has been watched


@dataclass
class Item:
    """One item of the timeline. A call or an interrupt is masked in place."""

    kind: str  # run, message, call or interrupt
    row: Any
    shown: dict[str, Any] = field(default_factory=dict)  # a message, masked
    reply: Item | None = None  # for a call: the message that answered it

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.row.id}"


@dataclass
class _Asked:
    """A call as the model's message has it."""

    place: int
    made: dict[str, Any]
    reply: Item | None = None


@dataclass(frozen=True)
class TimelinePage:
    items: list[Item]
    since: datetime | None
    has_earlier: bool


def _moments(runs: QuerySet[Run], when: Q) -> QuerySet[Any, datetime]:
    wanted = Q(run__in=list(runs.values_list("id", flat=True))) & when
    one, *more = (
        rows.filter(wanted).order_by().values_list("created_at", flat=True)
        for rows in (RunMessage.objects, Call.objects, Interrupt.objects.filter(carded=False))
    )
    return one.union(*more, all=True)


def end_of_page_with(runs: QuerySet[Run], moment: datetime) -> datetime | None:
    """The `before` of a page with that moment in its middle. None if the latest page has it."""
    later = list(_moments(runs, Q(created_at__gt=moment)).order_by("created_at")[:ROWS])
    return later[ROWS // 2] if len(later) == ROWS else None


def read_page(
    runs: QuerySet[Run],
    masker: Masker,
    user_input: Collection[str],
    *,
    since: datetime | None,
    before: datetime | None,
) -> TimelinePage:
    """The latest rows before a time. `since` keeps a watched page from losing its first ones."""
    when = Q(created_at__lt=before) if before else Q()
    earlier = Q(run__in=list(runs.values_list("id", flat=True))) & when
    messages, calls = RunMessage.objects.filter(earlier), Call.objects.filter(earlier)
    interrupts = Interrupt.objects.filter(earlier, carded=False)
    moments = _moments(runs, when).order_by("-created_at")
    times = list(moments[: WATCHED_ROWS if since else ROWS])
    if not times:
        return TimelinePage([], None, False)
    first = min(max(times[-1], since or times[-1]), times[0])
    has_earlier = moments.reverse()[0] < first
    saved: defaultdict[Any, list[RunMessage]] = defaultdict(list)
    others: defaultdict[Any, list[Call | Interrupt]] = defaultdict(list)
    for each in messages.filter(created_at__gte=first):
        saved[each.run_id].append(each)
    shown_calls = calls.detailed().filter(created_at__gte=first)
    rows: list[Call | Interrupt] = [*shown_calls, *interrupts.filter(created_at__gte=first)]
    for row in rows:
        others[row.run_id].append(row)
    items: list[Item] = []
    shown = ("status", "started_by", "created_at", "input", "said")
    present = runs.filter(id__in={*saved, *others}).only(*shown)
    for run in present.order_by("id"):
        if run.created_at >= first or not has_earlier or items:
            items.append(Item("run", run))
        events = list(_in_order(saved[run.id], others[run.id], masker))
        if run.input is not None:
            _attribute(events, read_input(run.input, user_input, run.said), masker)
        items += events
    return TimelinePage(items, first, has_earlier)


def _in_order(saved: list[RunMessage], others: list[Any], masker: Masker) -> Iterator[Item]:
    """Messages are saved a moment late, so time alone would put a call before its own message."""
    said = [Item("message", each, masking.masked_message(each.message, masker)) for each in saved]
    asked: defaultdict[Any, deque[_Asked]] = defaultdict(deque)
    unanswered: defaultdict[Any, deque[_Asked]] = defaultdict(deque)
    for place, item in enumerate(said, 1):
        # A graph that calls a tool itself may write no reply, and an id may come again.
        for made in item.shown["tool_calls"]:
            unanswered[made["id"]].clear()
        for made in item.shown["tool_calls"]:
            asked[made["id"]].append(_Asked(place, made))
            unanswered[made["id"]].append(asked[made["id"]][-1])
        if (call_id := item.row.message.get("tool_call_id")) and unanswered[call_id]:
            unanswered[call_id].popleft().reply = item
    times = [each.created_at for each in saved]
    after: defaultdict[int, list[Item]] = defaultdict(list)
    place = next((n for n, each in enumerate(saved) if each.message["role"] != "user"), len(saved))
    for row in sorted(others, key=lambda row: row.created_at):
        if isinstance(row, Call):
            masking.conceal_call(row, masker)
        else:
            masking.conceal_interrupt(row, masker)
        item = Item(row._meta.model_name, row)
        if asks := item.kind == "call" and row.tool_call_id and asked[row.tool_call_id]:
            ask = asks.popleft()
            place, item.reply = ask.place, ask.reply
            said[place - 1].shown["tool_calls"].remove(ask.made)
        else:
            place = max(place, bisect_right(times, row.created_at))
        after[place].append(item)
    replies = {each.reply.key for items in after.values() for each in items if each.reply}
    yield from after[0]
    for place, item in enumerate(said, 1):
        if item.key not in replies:
            yield item
        yield from after[place]


def _attribute(items: list[Item], sent: list[Message], masker: Masker) -> None:
    """A human message that the graph wrote, or that the input holds as data, is not the user's."""
    roles = {masker.text(scrub_media(message.text)): message.role for message in sent}
    for shown in (item.shown for item in items if item.kind == "message"):
        if shown["role"] == "system" and roles.get(shown["text"]) == "input":
            shown["role"] = "input"
        elif shown["role"] == "user":
            shown["role"] = roles.get(shown["text"]) or _role_with_files(shown["text"], roles)


def _role_with_files(text: str, roles: Mapping[str, str]) -> str:
    """A message's attached files follow its words."""
    files = (each for each, role in roles.items() if role == "input" and text.endswith(f"\n{each}"))
    return roles.get(text.removesuffix(f"\n{next(files, '')}"), "delegate")
