"""A client's tool calls, each from its ruling to its result.

A call outlives the request that made it: a client that times out sends it again, and from 2026 on
so does one that answers the server's question.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Protocol
from uuid import uuid4

from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, JSONRPCError, JSONRPCRequest

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Ledger, Next, Outcome
from gate.core.lifecycle import Drifted, carry_out
from gate.core.modes import Mode
from gate.core.values import digest
from gate.errors import GateError
from gate.mcp import messages
from gate.mcp.connection import Tell, Upstream
from gate.mcp.messages import Json, Reply, as_object, params_of
from gate.mcp.results import RecentResults, outcome_of
from gate.mcp.tools import ListingFailed, Tools
from gate.schemas import validation

logger = logging.getLogger(__name__)

PROGRESS_SECONDS = 2
RECONNECT_SECONDS = 10
RETURN_SECONDS = 900  # for which a call waits for a client that is expected back
CLOSING_SECONDS = 5
# No other member is sent on: some servers would read `Name` or `Arguments` as the real one.
_PASSED = ("_meta", "task", "inputResponses", "requestState")
_GONE = "Its client had stopped waiting for it."
_TWICE = "[This call was sent again while it waited for approval. Both got this one result.]"


class CallLedger(Ledger, Protocol):
    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None: ...


class Departure(Enum):
    CANCELLED = auto()
    TIMED_OUT = auto()
    DISCONNECTED = auto()  # which over HTTP may mean either


@dataclass(eq=False)
class Waiter:
    """A `tools/call` request that has no reply yet."""

    request: JSONRPCRequest
    upstream: Upstream
    tell: Tell
    reply: asyncio.Future[Reply] = field(default_factory=asyncio.Future)
    departure: Departure = Departure.CANCELLED
    reminders: int = 0  # how often it was told that the call still waits

    async def progress(self, params: Json) -> None:
        if (token := messages.meta_of(self.request).get("progressToken")) is not None:
            params = params | {"progressToken": token}
            await self.tell(messages.notification(messages.PROGRESS, params))


class Calls:
    """Those of one client, which is one run in the ledger.

    `traits_of` gives what is known of a tool, such as its kind, from its name and its schema.
    """

    def __init__(
        self, ledger: CallLedger, traits_of: Callable[[str, Json], Json] = lambda name, schema: {}
    ) -> None:
        self._traits_of = traits_of
        self.ledger, self.tools, self.results = ledger, Tools(), RecentResults()
        self._open: dict[str, GatedCall] = {}  # by key, which is its progress token upstream

    async def make(self, waiter: Waiter) -> Reply:
        """If this is cancelled, `waiter.departure` says what becomes of the call."""
        request = waiter.request
        name, args = params_of(request).get("name"), params_of(request).get("arguments")
        if not (isinstance(name, str) and name and isinstance(args, dict | None)):
            text = "A call needs a tool's `name`, and an object as its `arguments`."
            return messages.error(request.id, INVALID_PARAMS, text)
        try:
            tool = await self.tools.find(request, waiter.upstream, fresh=False)
        except ListingFailed as failure:
            return failure.reply.model_copy(update={"id": request.id})
        call = _describe(name, args or {}, tool)
        call = replace(call, **self._traits_of(name, call.schema))
        signature = digest(name, call.args)
        # Whether this is a held call again is known only once the one like it has its ruling.
        for each in self._alike(signature):
            await each.ruled.wait()
        gated = next((c for c in self._alike(signature) if c.continues_with(request)), None)
        if gated is None:
            gated = GatedCall(self, call, signature, lambda: self._open.pop(call.key, None))
            self._open[call.key] = gated
        return await gated.reply_to(waiter)

    def _alike(self, signature: str) -> list[GatedCall]:
        return [each for each in self._open.values() if each.signature == signature]

    async def take_progress(self, params: Json) -> bool:
        """Whether this progress was that of a call, whose client has then been told."""
        if gated := self._open.get(str(params.get("progressToken"))):
            await gated.pass_on_progress(params)
        return gated is not None

    async def settled(self, upstream: Upstream) -> None:
        """Returns once no call is running on this connection."""
        while sent := [c.sent for c in self._open.values() if c.sent and c.upstream is upstream]:
            await asyncio.wait(sent)
            await asyncio.sleep(0)

    async def close(self) -> None:
        """The client has gone for good. A tool that is running gets a moment to finish."""
        calls = list(self._open.values())
        for gated in calls:
            if not gated.sent:
                gated.drop()
        for _ in range(2) if calls else ():
            await asyncio.wait([gated.task for gated in calls], timeout=CLOSING_SECONDS)
            for gated in calls:
                gated.drop()


def _describe(name: str, args: Json, tool: Json | None) -> Call:
    schema = as_object((tool or {}).get("inputSchema"))
    return Call(
        name=name,
        args=_required_defaults(schema) | args,
        description=str((tool or {}).get("description") or ""),
        schema=schema,
        read_only=as_object((tool or {}).get("annotations")).get("readOnlyHint") is True,
        from_server=True,
        checked=False,
        fault="" if tool else "No such tool is on offer.",
        key=uuid4().hex,
        in_place=True,
    )


def _required_defaults(schema: Json) -> Json:
    """Zod lists a field that has a default as required, and yet takes a call without it."""
    required, fields = schema.get("required"), as_object(schema.get("properties"))
    names = [name for name in fields if isinstance(required, list) and name in required]
    return {name: fields[name]["default"] for name in names if "default" in as_object(fields[name])}


class _Dropped(Exception):
    """Nothing waits for this call any more."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class GatedCall:
    """The `ToolSide` of one call. It runs only while a request waits for it."""

    def __init__(self, calls: Calls, call: Call, signature: str, forget: Callable[[], Any]) -> None:
        self._calls, self._call, self.signature, self._forget = calls, call, signature, forget
        self._waiters: list[Waiter] = []
        self._changed = asyncio.Event()  # a request came, or the call was dropped
        self._card: Entry | None = None  # once it has been held
        self._waits_for_a_person = False
        self._question: Json | None = None  # the server's, which the client is off to answer
        self._last_reply: Reply = messages.error(None, INTERNAL_ERROR, "The call was given up.")
        self._dropped = False
        self._timer: asyncio.TimerHandle | None = None
        self._chores: list[asyncio.Task[None]] = []
        self.ruled = asyncio.Event()
        self.sent: asyncio.Task[Reply] | None = None  # while the server has the request
        self.upstream: Upstream | None = None
        self.task = asyncio.create_task(self._carry_out())

    def continues_with(self, request: JSONRPCRequest) -> bool:
        """Whether a request for the same is this call again, and not one more like it."""
        if self._dropped:
            return False
        if self._question is None:
            return self._card is not None or not self._waiters
        params = params_of(request)
        answers = "inputResponses" in params or "requestState" in params
        return answers and params.get("requestState") == self._question.get("requestState")

    async def reply_to(self, waiter: Waiter) -> Reply:
        self._drop_after(None)
        self._waiters.append(waiter)
        self._question = None
        self._changed.set()
        if self.task.done():
            self._end()
        try:
            return await waiter.reply
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._leave(waiter)
            raise

    def _leave(self, waiter: Waiter) -> None:
        self._waiters.remove(waiter)
        if self._waiters:
            return
        if waiter.departure is Departure.CANCELLED or (self.sent and not self._card):
            self.drop()
        else:
            timed_out = waiter.departure is Departure.TIMED_OUT
            self._drop_after(RETURN_SECONDS if timed_out or self.sent else RECONNECT_SECONDS)

    def _drop_after(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = None if seconds is None else loop.call_later(seconds, self.drop)

    def drop(self) -> None:
        """Withdraws its card, or cancels it on the server. It will not be started."""
        if self._dropped:
            return
        self._dropped = True
        self._changed.set()
        self._drop_after(None)
        if self.sent:
            self.sent.cancel()
        elif self._card and self._waits_for_a_person:
            withdrawing = self._calls.ledger.withdraw(Mode.ASYNC, [self._card])
            self._chores.append(asyncio.create_task(withdrawing))
        if self.task.done():
            self._forget()

    def hold(self, entry: Entry) -> None:
        self.ruled.set()
        if self._dropped:
            raise _Dropped(entry)
        if self._card is None:
            self._chores.append(asyncio.create_task(self._remind(entry)))
        self._card, self._waits_for_a_person = entry, True

    async def _remind(self, entry: Entry) -> None:
        """Progress keeps a client from timing out, and tells its user what it waits for."""
        text = f"Waiting for a person to approve this call ({entry.id})."
        while True:
            for waiter in list(self._waiters) if self._waits_for_a_person else ():
                waiter.reminders += 1
                await waiter.progress({"progress": waiter.reminders - 1, "message": text})
            await asyncio.sleep(PROGRESS_SECONDS)

    async def pass_on_progress(self, params: Json) -> None:
        """Progress may only rise, so the server's counts on from ours."""
        for waiter in list(self._waiters):
            counts = (key for key in ("progress", "total") if type(params.get(key)) in (int, float))
            await waiter.progress(params | {key: params[key] + waiter.reminders for key in counts})

    async def _next_waiter(self) -> Waiter | None:
        while not self._dropped:
            if present := [waiter for waiter in self._waiters if not waiter.reply.done()]:
                return present[-1]
            self._changed.clear()
            await self._changed.wait()
        return None

    async def _require_waiter(self, entry: Entry) -> Waiter:
        if waiter := await self._next_waiter():
            return waiter
        raise _Dropped(entry)

    async def prepare(self, entry: Entry) -> Json:
        self.ruled.set()
        self._waits_for_a_person = False
        waiter = await self._require_waiter(entry)
        if self._card:
            await self._require_same_tool(waiter)
            await self._require_waiter(entry)
        if entry.edited_args is None:
            return entry.args
        if faults := validation.faults(self._call.schema, entry.edited_args):
            raise Drifted("The edited arguments do not fit the tool's schema.", faults)
        return entry.edited_args

    async def _require_same_tool(self, waiter: Waiter) -> None:
        call = self._call
        try:
            tool = await self._calls.tools.find(waiter.request, waiter.upstream, fresh=True)
        except ListingFailed as failure:
            raise Drifted(f"Its server no longer lists its tools. {failure}") from None
        now = _describe(call.name, call.args, tool)
        if (now.description, now.schema, now.fault) != (call.description, call.schema, ""):
            raise Drifted("Its tool changed while the call waited. Make the call again.")

    async def run(self, entry: Entry) -> Outcome:
        waiter: Waiter | None = await self._require_waiter(entry)
        args = entry.args if entry.edited_args is None else entry.edited_args
        while waiter:
            if (reply := await self._send(waiter, args)) is None:
                return Outcome(Execution.UNKNOWN)
            if (
                isinstance(reply, JSONRPCError)
                or reply.result.get("resultType") != "input_required"
            ):
                outcome = outcome_of(reply, self._call.name)
                assert outcome.output
                self._calls.results.add(outcome.output)
                self._last_reply = reply
                return outcome
            if await self._next_waiter():
                self._question = reply.result
                self._answer(reply)
                self._drop_after(RETURN_SECONDS)
            waiter = await self._next_waiter()
        return Outcome(Execution.SUSPENDED)

    async def _send(self, waiter: Waiter, args: Json) -> Reply | None:
        """None if the call was dropped meanwhile."""
        given = params_of(waiter.request)
        params = {key: given[key] for key in _PASSED if key in given}
        params |= {"name": self._call.name, "arguments": args}
        if "progressToken" in (meta := messages.meta_of(waiter.request)) and "task" not in given:
            params["_meta"] = meta | {"progressToken": self._call.key}
        asking = waiter.upstream.ask(messages.request(messages.CALL, params), self._call.schema)
        sent = self.sent = asyncio.create_task(asking)
        self.upstream = waiter.upstream
        await asyncio.wait([sent])
        self.sent = None
        return None if sent.cancelled() else sent.result()

    async def _carry_out(self) -> None:
        ledger, scene = self._calls.ledger, self._calls.results.scene()
        try:
            entry, outcome = await carry_out(Mode.ASYNC, ledger, self._call, scene, self)
            if outcome is None:
                self._last_reply = _refusal(f"{entry.code}: {entry.message}")
            elif entry.message:
                self._last_reply = _with_note(self._last_reply, entry.message)
        except _Dropped as dropped:
            with suppress(GateError):
                if dropped.entry.next is Next.WAIT:
                    await ledger.withdraw(Mode.ASYNC, [dropped.entry])
                else:
                    await ledger.block(Mode.ASYNC, dropped.entry, _GONE)
        except Exception:
            logger.exception("A call of an MCP client failed in the gateway")
            self._last_reply = messages.error(None, INTERNAL_ERROR, "The gateway failed.")
        finally:
            self.ruled.set()
            for chore in self._chores:
                chore.cancel()
            self._end()

    def _end(self) -> None:
        """The reply is kept for a client that is expected back."""
        if self._dropped or any(not waiter.reply.done() for waiter in self._waiters):
            self._answer(self._last_reply)
            self._drop_after(None)
            self._forget()

    def _answer(self, reply: Reply) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            own = reply if waiter is waiters[-1] else _with_note(reply, _TWICE)
            if isinstance(own, JSONRPCError) or not messages.version_of(waiter.request):
                change: Json = {}
            else:
                change = {"result": {"resultType": "complete"} | own.result}
            if not waiter.reply.done():
                waiter.reply.set_result(own.model_copy(update={"id": waiter.request.id, **change}))


def _refusal(text: str) -> Reply:
    """A result, and not an error of the protocol, so that the model gets to read it."""
    return messages.result("", {"content": [{"type": "text", "text": text}], "isError": True})


def _with_note(reply: Reply, note: str) -> Reply:
    if isinstance(reply, JSONRPCError):
        error = reply.error.model_copy(update={"message": f"{reply.error.message} {note}"})
        return reply.model_copy(update={"error": error})
    if not isinstance(content := reply.result.get("content"), list):
        return reply
    content = [*content, {"type": "text", "text": note}]
    return reply.model_copy(update={"result": reply.result | {"content": content}})
