"""The life of one call: submit, wait, check, start, run, finish.

Every way in that runs a tool uses this. It brings a `Ledger`, and a `ToolSide` for its framework.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

from gate.core.call import Call
from gate.core.ledger import Entry, Execution, Ledger, Next, Outcome, Status
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.errors import GateError

_NOT_STARTED = "This call may already have run, so it was not run again."


class Drifted(GateError):
    """The tool would not get the arguments that were shown.

    `faults` says what is wrong, by dotted path: `args.items.0.sku`, or `args` for the whole.
    """

    def __init__(self, message: str, faults: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.faults = faults or {"args": message}


class ToolSide(Protocol):
    """One call of one tool, as its framework makes it."""

    def hold(self, entry: Entry) -> None:
        """Raises to pause the agent, which submits the call again later. Returns to wait here."""

    async def prepare(self, entry: Entry) -> dict[str, Any]:
        """The arguments that the tool will get. Raises `Drifted` unless they are the entry's."""

    async def run(self, entry: Entry) -> Outcome:
        """Runs the tool with the prepared arguments. An error of the tool's is in the outcome."""


async def carry_out(
    mode: Mode, ledger: Ledger, call: Call, scene: Scene, tool: ToolSide
) -> tuple[Entry, Outcome | None]:
    """How the call ended, now or when it ran before. With no outcome, the entry says why not."""
    entry = await ledger.submit(mode, call, scene)
    while entry.next is not Next.REFUSE:
        if entry.next is Next.WAIT:
            tool.hold(entry)
            entry = await ledger.wait(mode, entry)
            continue
        if entry.next is Next.REPLAY:
            outcome = await ledger.outcome(mode, entry)
            if outcome.execution is not Execution.NOT_RUN:
                return entry, outcome
        try:
            args = await tool.prepare(entry)
        except Drifted as drift:
            if entry.status is Status.EDITED and entry.execution is Execution.NOT_RUN:
                entry = await ledger.return_edit(mode, entry, drift.faults)
                continue
            entry = await ledger.block(mode, entry, str(drift))
            break
        if entry.next is not Next.RUN:
            entry = await ledger.start(mode, entry, args)
        if entry.next is Next.WAIT:  # a budget was spent after its approval
            continue
        if entry.next is not Next.RUN:
            break
        outcome = await tool.run(entry)
        await ledger.finish(mode, entry, outcome)
        return entry, outcome
    return entry if entry.code else replace(entry, code="deny.blocked", message=_NOT_STARTED), None
