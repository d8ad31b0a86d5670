"""All that an agent's process may ask of the worker, and that only for one attempt at one run.

Agent code can write to that socket, so arguments are checked, and nothing here can decide a call.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar
from uuid import UUID

from pydantic import validate_call

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from nace_review import db
from nace_review.front_desk import catalogues, children, routing
from nace_review.ledger import writes
from nace_review.runs import outputs
from nace_review.runs.blobs import Blobs
from nace_review.runs.models import Interrupt
from nace_review.streams.log import StreamEvent
from nace_review.worker import desk, store, unanswered_calls
from nace_review.worker.checkpoints import CheckpointRow, Tables
from nace_review.worker.ledger import HostedLedger
from nace_review.worker.stream import Stream
from nace_review.worker.transcript import Transcript
from nace_review.worker.waiting import Stay

F = TypeVar("F", bound=Callable[..., Any])
ASYNC = Mode.ASYNC
LINGER = 0.02  # seconds that a task's writes wait for a checkpoint to go with
NAMES: set[str] = set()
_NO_ROOM = "It needs a person, and too many calls on this worker already wait in place."


def request(method: F) -> F:
    NAMES.add(method.__name__)
    return validate_call(method)


class Reads:
    """Of a thread's checkpoints. These alone may also be asked outside a run."""

    tables: Tables
    blobs: Blobs

    def _do(self, work: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        return db.offload(work, *args)

    @request
    async def get_checkpoint(self, namespace: str, checkpoint_id: str | None) -> Any:
        return await self._do(self.tables.get_tuple, self.tables.at(namespace, checkpoint_id))

    @request
    async def get_versions(self, namespace: str, channel: str, between: tuple[str, str]) -> Any:
        return await self._do(self.tables.versions, namespace, channel, between)

    @request
    async def get_changes(
        self, namespace: str, checkpoint_id: str | None, channels: list[str]
    ) -> Any:
        which: Any = {"config": self.tables.at(namespace, checkpoint_id), "channels": channels}
        return await self._do(lambda: self.tables.get_delta_channel_history(**which))

    @request
    async def list_checkpoints(
        self,
        namespace: str | None,
        checkpoint_id: str | None,
        metadata: dict[str, Any] | None,
        before: str | None,
        limit: int | None,
    ) -> Any:
        at, until = self.tables.at(namespace, checkpoint_id), self.tables.at(namespace, before)
        which: Any = {"filter": metadata, "before": until if before else None, "limit": limit}
        return await self._do(lambda: list(self.tables.list(at, **which)))

    @request
    async def fetch_texts(self, references: list[str]) -> dict[str, str]:
        texts = await self._do(self.blobs.fetch, references)
        return {reference: texts[reference] for reference in references}


class Requests(Reads):
    def __init__(self, ledger: HostedLedger, stay: Stay, stream: Stream | None) -> None:
        self.ledger, self._stay, self._stream = ledger, stay, stream
        self.blobs = ledger.blobs
        self._writer, self._run = ledger.writer, ledger.lease.run
        self.tables, self.transcript = Tables(ledger.lease), Transcript(ledger)
        self.messages: list[Message] = []
        self.recursion_limit: int | None = None
        self.lost = False  # a call had to pause, for want of room, with something alive
        self.output_follows = ""  # the key of the page that the run's output goes on from
        self._inner_steps: Counter[str] = Counter()
        self._checkpointing = 0
        self._given_up: set[UUID] = set()
        self._waiting: dict[UUID, list[str]] = {}  # calls waiting in place, with the tools around
        self._shown: list[UUID] = []  # the calls for which all its work has stopped

    @property
    def runs_a_tool(self) -> bool:
        """A tool that only waits for a held call of its own does not count."""
        history = self.ledger.history
        idle = {each for around in list(self._waiting.values()) for each in around}
        started = history.where(execution=Execution.STARTED)
        return bool(history.ending) or any(str(row.id) not in idle for row in started)

    def _do(self, work: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        return self._writer.do(ASYNC, work, *args)

    async def scene(self, history: list[int]) -> Scene:
        return await self.ledger.scene([self.messages[number] for number in history])

    def _entry(self, id: UUID) -> Entry:
        return self.ledger.entry(self.ledger.history.rows[id])

    @request
    def halt(self, reason: str) -> None:
        self._writer.halt(reason)

    # The ledger

    @request
    async def submit(self, call: Call, history: list[int]) -> Entry:
        # The call's key names its checkpoint, which must therefore outlast a crash too.
        await ASYNC.until(lambda: not self._checkpointing)
        return await self.ledger.submit(ASYNC, call, await self.scene(history))

    @request
    async def wait(
        self, id: UUID, alive: list[str], can_pause: bool, around: list[str]
    ) -> Entry | None:
        """None if the call is to pause its graph after all."""
        ledger, stay = self.ledger, self._stay
        stay.note(alive)
        if not stay.has_room(alive if can_pause else ["its running code"]):
            self.lost |= can_pause and bool(alive)
            return None if can_pause else await ledger.block(ASYNC, self._entry(id), _NO_ROOM)
        self._waiting[id] = around
        try:
            return await self._decision(id, can_pause)
        finally:
            self._waiting.pop(id, None)

    async def _decision(self, id: UUID, can_pause: bool) -> Entry | None:
        ledger, writer = self.ledger, self._writer
        with self._stay.waiting() as news:
            while True:
                news.clear()
                # Failing as soon as the worker begins to stop would cut off the tools beside it.
                do = writer.do if self._stay.ended else writer.do_anyway
                row = await do(ASYNC, writes.reread, ledger.lease, ledger.history.rows[id])
                if id in self._given_up and can_pause:
                    return None
                if row.status != Status.PENDING:
                    await self._do(ledger.lease.refresh)  # the policy that the reviewer went by
                    return ledger.entry(ledger.history.note(row))
                await self._show_again()
                await news.wait()

    async def _show_again(self) -> None:
        """A decision on a call that has paused marks the run as running, yet nothing goes on."""
        same = self._waiting.keys() == set(self._shown) and not self._writer.stop
        if same and len(self.ledger.history.where(status=Status.PENDING)) > len(self._shown):
            await self.show_waiting(self._shown)

    @request
    async def give_up(self, id: UUID, withdraw: bool) -> None:
        """Whoever made the call waits for it no longer."""
        self._given_up.add(id)
        if withdraw:
            await self.withdraw([id])
        self._stay.wake()

    @request
    async def show_waiting(self, ids: list[UUID]) -> None:
        self._shown = ids
        await self._do(self.transcript.save)  # since a cancel may come at once
        if self._stay.is_waiting and self._shown is ids:
            await self.ledger.show_whether_waiting(ASYNC, ids)

    @request
    async def start(self, id: UUID, args: dict[str, Any]) -> Entry:
        return await self.ledger.start(ASYNC, self._entry(id), args)

    @request
    async def block(self, id: UUID, reason: str) -> Entry:
        return await self.ledger.block(ASYNC, self._entry(id), reason)

    @request
    async def return_edit(self, id: UUID, faults: dict[str, str]) -> Entry:
        return await self.ledger.return_edit(ASYNC, self._entry(id), faults)

    @request
    async def abandon(self, ids: list[str]) -> None:
        await self.ledger.abandon(ASYNC, ids)

    @request
    async def withdraw(self, ids: list[UUID]) -> None:
        await self.ledger.withdraw(ASYNC, list(map(self._entry, ids)))
        others = [each for each in self._waiting if each not in ids]
        await self.ledger.show_whether_waiting(ASYNC, others)

    @request
    async def finish(
        self,
        id: UUID,
        execution: Execution,
        packed: bytes | None,
        output: Message | None,
        alive: list[str],
    ) -> None:
        if execution in (Execution.NOT_RUN, Execution.STARTED):
            raise ValueError("A call that has begun can't be made ready to run again.")
        self._stay.note(alive)
        outcome = Outcome(execution, output=output and replace(output, role="tool"))
        await self.ledger.finish(ASYNC, self._entry(id), outcome, packed)

    @request
    async def outcome(self, id: UUID) -> tuple[bytes | None, bool]:
        """As it was packed, and whether the call only reads."""
        row = self.ledger.history.rows[id]
        packed = await self._do(self.ledger.stored_outcome, row)
        return packed, row.reads_only(self.ledger.lease.policy)

    @request
    async def answer_open_calls(
        self, calls: list[tuple[str | None, str]], answered: list[str]
    ) -> Any:
        return await self._do(unanswered_calls.answers, self._run.thread_id, dict(calls), answered)

    @request
    async def was_asked(self, key: str) -> Any:
        return await self._do(Interrupt.objects.filter(run=self._run.id, key=key).exists)

    # A front desk's. The process chooses neither the agents nor what they are sent.

    @request
    async def classify_request(self, said: list[tuple[str, str]]) -> Any:
        """The question for a person, if there is one."""
        asked = routing.DeskRequest(self.ledger.lease, said)
        if catalogue := await self._do(asked.catalogue_if_new):
            found = await asyncio.to_thread(catalogues.classify, catalogue, asked.text)
            await self._do(asked.save, found)
        return await self._do(asked.question)

    @request
    async def gather_children(self, said: list[tuple[str, str]]) -> Any:
        lease, stream = self.ledger.lease, self._stream
        reply = await self._do(routing.DeskRequest(lease, said).reply)
        if stream:
            stream.tell_of_reviews(await self._do(children.reviews, lease.run.id, stream.held))
        return reply

    @request
    async def hear_children(self) -> tuple[str, list[str] | None]:
        """The reply's id, and more of it if a client streams it. None: the run may pause."""
        if self._stream and "messages" in (self._run.request or {})["modes"]:
            return await desk.hear(self._stream, self._stay)
        return str(self._run.id), None

    # Messages

    @request
    def note_messages(self, messages: list[Message]) -> None:
        self.messages += messages

    @request
    def extend_transcript(self, messages: list[tuple[str | int, int, str]]) -> None:
        for mark, number, model in messages:
            self.transcript.add(mark, self.messages[number], model)

    @request
    def show_text(self, texts: dict[str, str]) -> None:
        for message_id, text in texts.items():
            self.transcript.show(message_id, text)

    @request
    async def find_output(self, keys: str) -> str:
        self.output_follows = await self._do(outputs.first_stored, self._run.thread_id, keys)
        return self.output_follows

    @request
    def note_events(
        self,
        events: list[StreamEvent],
        parts: list[tuple[str, int, str, Any]],
        state: tuple[Any, list[Any]] | None,
        last: bool,
    ) -> None:
        if self._stream:
            self._stream.add(events, parts, state, last)

    # Checkpoints

    @request
    def note_checkpoint(self, row: CheckpointRow) -> None:
        self.tables.unsaved.append(row)

    @request
    def put_checkpoint(self, row: CheckpointRow) -> Awaitable[None]:
        self._writer.require_going()
        self.tables.unsaved.append(row)
        self._checkpointing += 1
        return self._save_checkpoint(row)

    async def _save_checkpoint(self, row: CheckpointRow) -> None:
        try:
            await self._do(self.tables.save)
        finally:
            self._checkpointing -= 1
        if row.metadata.get("source") == "loop":
            self._count_step(row.namespace)

    def _count_step(self, namespace: str) -> None:
        """LangGraph starts a graph's `recursion_limit` anew at each pause."""
        run, own = self._run, self.recursion_limit
        self._inner_steps[namespace] += 1
        run.steps += not namespace
        steps = self._inner_steps[namespace] if namespace else run.steps
        if own and not namespace and steps > own:
            raise self._writer.halt(f"The graph reached its recursion_limit of {own}.")
        if steps > run.agent.max_steps + 1:  # the first only takes in the input
            raise self._writer.halt(f"The run reached its limit of {run.agent.max_steps} steps.")

    @request
    def note_writes(
        self,
        namespace: str,
        checkpoint_id: str,
        task_id: str,
        task_path: str,
        rows: list[tuple[int, str, str, bytes]],
    ) -> None:
        self._writer.require_going()
        self.tables.unsaved += [(namespace, checkpoint_id, task_id, task_path, *x) for x in rows]
        if rows:
            asyncio.get_running_loop().call_later(
                LINGER, self._save_if_left, self.tables.unsaved[-1]
            )

    def _save_if_left(self, row: Any) -> None:
        if any(each is row for each in self.tables.unsaved[:]):
            self._writer.do_later(self.tables.save)

    @request
    async def save_writes(self) -> None:
        await self._do(self.tables.save)

    @request
    async def store_text(self, text: str) -> Any:
        return await self._writer.do_anyway(ASYNC, self.ledger.blobs.store_text, text)

    @request
    async def use_store(self, ops: list[store.Sent]) -> Any:
        return await self._do(store.apply, self.ledger.lease, ops)
