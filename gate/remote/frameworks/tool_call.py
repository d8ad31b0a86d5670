"""The tool's side of the lifecycle, for a framework that awaits its tools."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from gate.core.call import Call, misfit
from gate.core.ledger import Entry, Execution, Outcome
from gate.core.lifecycle import Drifted, carry_out
from gate.core.messages import Message, output_from
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.values import as_text, clip, same
from gate.errors import ToolDenied
from gate.remote.runs import CallSite, Runs
from gate.schemas.faults import faults_of

Args = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Parsed:
    shown: Args  # as plain JSON
    value: Any  # as the tool takes it


async def unparsed(args: Args) -> Parsed:
    return Parsed(args, args)


@dataclass(slots=True)
class FrameworkCall:
    """`call.args` are the model's. `body` gets what `parse` made of them, or of an edit."""

    runs: Runs
    origin: CallSite
    messages: list[Message]
    call: Call
    body: Callable[[Any], Awaitable[Any]]
    parse: Callable[[Args], Awaitable[Parsed]] = unparsed
    parsed: Parsed | None = None
    content: Callable[[Any], Any] = lambda result: result  # the part that the model reads
    failed: Callable[[Any], bool] = lambda result: False  # the framework made an error into it
    pauses: tuple[type[BaseException], ...] = ()  # the tool will be called again

    async def result(self) -> tuple[Any, str]:
        """The tool's result, and what to tell the model of an edit. Raises `ToolDenied`."""
        call, given = replace(self.call, key=uuid.uuid4().hex), self.call.args
        if not call.fault:
            try:
                self.parsed = self.parsed or await self.parse(given)
                # What no parser has changed must fit the schema, since there may be no parser.
                checked = not same(self.parsed.shown, given)
                call = replace(call, args=self.parsed.shown, checked=checked)
            except Exception as error:
                call = replace(call, fault=misfit(faults_of(error, given, "args")))
        with self.runs.made_in(self.origin):
            entry, outcome = await carry_out(Mode.ASYNC, self.runs, call, self._scene, self)
        if outcome is None:
            raise ToolDenied(entry.code, entry.message)
        if outcome.error:
            raise outcome.error
        return outcome.result, entry.message

    @property
    def _scene(self) -> Scene:
        return Scene(self.messages)

    def hold(self, entry: Entry) -> None:
        """It waits in place."""

    async def prepare(self, entry: Entry) -> Args:
        assert self.parsed
        if (edited := entry.edited_args) is None:
            return self.parsed.shown
        # What the reviewer left alone is parsed from the model's words, and so not parsed twice.
        kept = {k: v for k, v in self.call.args.items() if same(entry.args.get(k), edited.get(k))}
        try:
            parsed = await self.parse(edited | kept)
        except Exception as error:
            raise Drifted(str(error), faults_of(error, edited, "args")) from None
        if faults := {
            f"args.{name}": f"The tool would get {clip(as_text(parsed.shown.get(name)), 200)}."
            for name, value in edited.items()
            if not same(parsed.shown.get(name, ...), value)
        }:
            raise Drifted("The tool would get other values than were approved.", faults)
        self.parsed = parsed
        return parsed.shown

    async def run(self, entry: Entry) -> Outcome:
        assert self.parsed
        try:
            with self.runs.running(entry, self._scene):
                result = await self.body(self.parsed.value)
        except self.pauses as error:
            return Outcome(Execution.SUSPENDED, error=error)
        except (Exception, SystemExit) as error:
            output = output_from(f"{type(error).__name__}: {error}")
            return Outcome(Execution.FAILED, error=error, output=output)
        except BaseException as error:  # cancelled in the middle: nobody can say how far it got
            return Outcome(Execution.UNKNOWN, error=error)
        execution = Execution.FAILED if self.failed(result) else Execution.SUCCEEDED
        return Outcome(execution, result, output=output_from(self.content(result)))


def with_note(result: Any, note: str) -> Any:
    """Only text can take the note of an edit, since code may read any other result."""
    return f"{result}\n\n{note}" if note and isinstance(result, str) else result
