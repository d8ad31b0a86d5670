"""The ledger for an outside process, one request at a time.

Any web process may get the next request, so nothing is kept between them.
"""

from __future__ import annotations

from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import Any, Self, TypeVar
from uuid import UUID

from django.db.models import Q

from gate.core.call import Call
from gate.core.ledger import CLEARED, Entry, Execution, Status
from gate.core.messages import Message, read_content, read_message, read_messages
from gate.core.modes import Mode, finish
from gate.core.scene import Scene
from gate.core.values import clip, digest, same
from gate.errors import Halted, Unstorable
from nace_review import db
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.ledger import models, outputs
from nace_review.ledger.judge import shared_judge
from nace_review.ledger.service import Ledger
from nace_review.runs import events, leases, transcript
from nace_review.runs.leases import Lease
from nace_review.runs.writer import Writer

T = TypeVar("T")
RECENT = 20  # calls whose secrets are masked in the next, and messages kept for the run's page
NOW = Mode.BLOCKING
_OWN_ROLES = ("delegate", "input")  # which LangChain does not know


def read_conversation(items: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    for place, item in enumerate(items):
        role = item.get("role")
        try:
            # Content may be any result of a tool, which LangChain's own reader would refuse.
            text, images = read_content(item.get("content") or "")
            bare = {**item, "content": "", "tool_call_id": item.get("tool_call_id") or ""}
            message = read_message({**bare, "role": "user"} if role in _OWN_ROLES else bare)
        except (ValueError, Unstorable):
            raise Invalid({f"messages.{place}": "This is not a message."}) from None
        if role in _OWN_ROLES:
            message = replace(message, role=role, name=str(item.get("name") or ""))
        messages.append(replace(message, text=text, images=images))
    return read_messages(messages)


class ProcessLedger(Ledger):
    """A process may live for months, so only the calls that bear on the request are read."""

    def __init__(self, lease: Lease, wanted: Q, also: Iterable[models.Call] = ()) -> None:
        calls = models.Call.objects.filter(run=lease.run.id).detailed()
        found = [*calls.filter(wanted), *also]
        around = Q(id__in=[row.follows_id for row in found if row.follows_id])
        around |= Q(id__in=calls.exclude(secret=[]).order_by("-id").values("id")[:RECENT])
        rows = {row.id: row for row in (*calls.filter(around), *found)}
        super().__init__(Writer(lease), map(rows.__getitem__, sorted(rows)), shared_judge())

    @classmethod
    def before(cls, lease: Lease, call: Call) -> Self:
        settles = models.PRECEDENT & (~Q(status__in=CLEARED) | Q(execution=Execution.SUSPENDED))
        wanted = Q(key=call.key) | Q(settles, likeness=call.likeness)
        alike = models.Call.objects.filter(run=lease.run.id, likeness=call.likeness).detailed()
        last = alike.exclude(execution=Execution.NOT_RUN).order_by("-id")[:1]
        return cls(lease, wanted | Q(name=call.name, abandoned=True), last)

    @classmethod
    def about(cls, lease: Lease, call_id: UUID) -> tuple[Self, Entry]:
        ledger = cls(lease, Q(id=call_id))
        if call_id not in ledger.history.rows:
            raise NotFound("There is no such call.")
        return ledger, ledger.entry(ledger.history.rows[call_id])

    def complete(self, work: Coroutine[Any, Any, T]) -> T:
        """Where a hosted run would halt, the request is refused."""
        try:
            return finish(work)
        except Halted as halt:
            if isinstance(halt.__cause__, db.Unreachable):
                raise halt.__cause__ from None
            if (stop := self.writer.stop) and not stop.requeue:
                raise Invalid({"call": clip(self.masker.text(stop.reason), 500)}) from None
            raise Conflict("The call or its run has moved on meanwhile.") from None

    async def show(self, entry: Entry, messages: list[Message]) -> None:
        """Puts the conversation, and whether the run waits, on the run's page."""
        run, recent = self.lease.run, Scene(messages).recent(RECENT)
        keyed = [(digest(digest(message.to_json()), ""), message, "") for message in recent]
        if keyed:
            adding = await self.writer.do(NOW, transcript.adding, run, self.blobs, keyed)
            await self._write(NOW, leases.write, [adding])
            events.publish("lines", run.id, run.agent_id, hurry=False)
        if entry.status is Status.PENDING:
            await self.show_whether_waiting(NOW)


def submit(lease: Lease, call: Call, messages: list[Message]) -> Entry:
    """Not for a database thread: it waits for the judge. A repeated key gets the same call."""
    ledger = db.call(ProcessLedger.before, lease, call)
    if (row := ledger.history.find(call.key)) is None:
        scene = Scene(messages, outputs=db.call(outputs.naming, call.args, lease.run))
        try:
            entry = ledger.complete(ledger.submit(NOW, call, scene))
        except Conflict:  # unless the same request, sent twice, got in first
            ledger = db.call(ProcessLedger, lease, Q(key=call.key))
            if (row := ledger.history.find(call.key)) is None:
                raise
        else:
            ledger.complete(ledger.show(entry, messages))
            return entry
    if row.name != call.name or not same(row.args, call.args):
        raise Conflict("This key was used for another call.")
    return ledger.entry(row)
