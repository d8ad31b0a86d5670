"""The ledger of an outside process: the server keeps it, and a fault there denies the call."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.text import printable
from gate.core.threads import on_thread
from gate.core.values import clip
from gate.core.verdict import Verdict
from gate.errors import GateError
from gate.remote.server import ANSWER_SECONDS, Refused, Unreachable

RETRY_SECONDS = 10  # seconds for which a call that is not held waits out a server's restart
POLL_SECONDS = 20
SUBMIT = "calls/wait"
SCREENSHOTS = 2
KEPT_OUTCOMES = 256
MAX_RESULT = 1_000_000  # characters that the server is told
Ask = Callable[[str, Any, float, float], Any]
# Cancelled when whoever awaits a tool that runs on a thread is. That thread has a copy of it.
caller: ContextVar[Future[None] | None] = ContextVar("caller", default=None)


class RemoteLedger:
    def __init__(
        self, ask: Ask, timeout: float, outcomes: OrderedDict[str, Outcome] | None = None
    ) -> None:
        self._ask, self._timeout = ask, timeout
        self._retry_for = min(timeout, RETRY_SECONDS)
        self._outcomes = OrderedDict() if outcomes is None else outcomes

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        shown = set(scene.screenshots(SCREENSHOTS))
        request = {
            "key": call.key,
            "name": call.name,
            "args": call.args,
            "tool_call_id": call.model_call_id,
            "description": call.description,
            "schema": call.schema,
            "read_only": call.read_only,
            **call.traits,
            "from_server": call.from_server,
            "via": call.via,
            "parent": call.parent,
            "checked": call.checked,
            "fault": call.fault,
            "ungated": call.ungated,
            "retried": call.retried,
            "messages": [_as_json(message, shown) for message in scene],
            "timeout": self._timeout,
        }
        unrecorded = Entry("", call.key, Status.PENDING, Execution.NOT_RUN, call.args)
        return await self._change(mode, unrecorded, SUBMIT, request, self._retry_for)

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        deadline = time.monotonic() + self._timeout
        path = f"calls/{entry.id}/wait?seconds={POLL_SECONDS}"

        def withdraw(*_: object) -> None:
            on_thread(self._ask, f"calls/{entry.id}/withdraw", {}, 0, RETRY_SECONDS)

        if waiter := caller.get():
            waiter.add_done_callback(withdraw)
        try:
            while entry.status is Status.PENDING:
                retry_for = max(deadline - time.monotonic(), 0)
                entry = await self._change(mode, entry, path, None, retry_for)
        except BaseException:  # cancelled or interrupted: nothing waits for the answer now
            withdraw()
            raise
        return entry

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        if (waiter := caller.get()) and waiter.cancelled():
            return await self.block(mode, entry, "Its caller had stopped waiting for it.")
        path = f"calls/{entry.id}/start"
        return await self._change(mode, entry, path, {}, self._timeout)

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        path = f"calls/{entry.id}/refuse"
        return await self._change(mode, entry, path, {"reason": reason}, self._retry_for)

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        path = f"calls/{entry.id}/return"
        return await self._change(mode, entry, path, {"faults": faults}, self._retry_for)

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        for entry_id in filter(None, entry_ids):
            with suppress(GateError):  # then the call that might repeat it is refused too
                await self._send(mode, f"calls/{entry_id}/abandon", {}, self._retry_for)

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None:
        self._outcomes[entry.id] = outcome
        if len(self._outcomes) > KEPT_OUTCOMES:
            self._outcomes.popitem(last=False)
        output = outcome.output or Message("tool", "")
        output = replace(output, text=clip(output.text, MAX_RESULT))
        content = _as_json(output, set(output.images[-SCREENSHOTS:]))["content"]
        request = {"execution": outcome.execution.value, "result": content}
        try:
            await self._send(mode, f"calls/{entry.id}/finish", request, self._retry_for)
        except GateError as fault:  # the tool has run, so its caller must still get the result
            _say(printable(f"nace-review: the result of {entry.id} was not recorded. {fault}"))

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        lost = GateError("This call has already run, and its result is no longer kept.")
        return self._outcomes.get(entry.id) or Outcome(entry.execution, error=lost)

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        for entry in entries:
            with suppress(GateError):
                await self._send(mode, f"calls/{entry.id}/withdraw", {}, 0)

    async def _send(self, mode: Mode, path: str, body: Any, retry_for: float) -> Any:
        seconds = ANSWER_SECONDS if path == SUBMIT else POLL_SECONDS + 10
        return await mode.either(self._ask, self._ask_async, path, body, retry_for, seconds)

    async def _ask_async(self, *request: Any) -> Any:
        return await asyncio.wrap_future(on_thread(self._ask, *request))

    async def _change(
        self, mode: Mode, entry: Entry, path: str, body: Any, retry_for: float
    ) -> Entry:
        try:
            answer = await self._send(mode, path, body, retry_for)
        except (Unreachable, Refused) as fault:
            code = "deny.blocked" if isinstance(fault, Refused) else "deny.server_unreachable"
            _say(printable(f"nace-review: {code}: {fault}"))
            message = f"The call could not be checked, so it did not run. {fault}"
            return replace(entry, status=Status.BLOCKED, code=code, message=message)
        if answer["notice"]:
            _say(answer["notice"])
        # A call that this process has already finished stays so, even if the server missed that.
        known = self._outcomes.get(answer["id"])
        finished = known and known.execution in (Execution.SUCCEEDED, Execution.FAILED)
        missed = finished and answer["execution"] == Execution.STARTED
        return Entry(
            id=answer["id"],
            key=entry.key,
            status=Status(answer["status"]),
            execution=known.execution if known and missed else Execution(answer["execution"]),
            args=answer["args"],
            edited_args=answer["edited_args"],
            verdict=answer["verdict"] and Verdict(**answer["verdict"]),
            code=answer["code"],
            message=answer["message"],
        )


def _as_json(message: Message, shown: set[str]) -> dict[str, Any]:
    """A message in LangChain's style. Only the images in `shown` are worth their upload."""
    images = [{"type": "image", "base64": image} for image in message.images if image in shown]
    data: dict[str, Any] = {
        "role": message.role,
        "content": [{"type": "text", "text": message.text}, *images] if images else message.text,
    }
    if message.role in ("delegate", "input"):
        data["name"] = message.name
    if message.role == "tool":
        status = "error" if message.failed else "success"
        data |= {"name": message.name, "tool_call_id": message.tool_call_id, "status": status}
    if message.tool_calls:
        data["tool_calls"] = list(message.tool_calls)
    return data


def _say(text: str) -> None:
    # The real stream: a program that captures its own must not hide a held call.
    with suppress(OSError, ValueError):
        print(text + "\n", end="", file=sys.__stderr__, flush=True)
