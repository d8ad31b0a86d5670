"""What the gate needs from whoever keeps the record of calls."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.scene import Scene
from gate.core.verdict import Verdict


class Status(StrEnum):
    ALLOWED = "allowed"
    BLOCKED = "blocked"
    PENDING = "pending"
    APPROVED = "approved"
    EDITED = "edited"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    RESPONDED = "responded"  # a person answered in the tool's place
    UNGATED = "ungated"  # it ran outside the gate, and was found by its result


CLEARED = frozenset({Status.ALLOWED, Status.APPROVED, Status.EDITED})


class Execution(StrEnum):
    NOT_RUN = "not_run"
    STARTED = "started"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Next(StrEnum):
    """What whoever makes a call must do now."""

    WAIT = "wait"  # for a person
    REFUSE = "refuse"  # give the model `code` and `message`
    START = "start"  # ask the ledger to start it
    RUN = "run"  # the tool, once, and then finish the call
    REPLAY = "replay"  # it has run, so give its outcome again


@dataclass(frozen=True, slots=True)
class Entry:
    """A call, as the ledger has it now."""

    id: str
    key: str  # also the id of its interrupt
    status: Status
    execution: Execution
    args: dict[str, Any]  # as they were judged and shown
    edited_args: dict[str, Any] | None = None
    verdict: Verdict | None = None
    code: str = ""  # of a refusal, such as "deny.rejected"
    message: str = ""  # what the model is told of a refusal or an edit
    in_place: bool = False  # if it is held, it must wait and not pause

    @property
    def next(self) -> Next:
        if self.status is Status.PENDING:
            return Next.WAIT
        if self.status not in (*CLEARED, Status.UNGATED):
            return Next.REFUSE
        if self.execution in (Execution.SUCCEEDED, Execution.FAILED):
            return Next.REPLAY
        return Next.RUN if self.execution is Execution.STARTED else Next.START


@dataclass(frozen=True, slots=True)
class Outcome:
    execution: Execution
    result: Any = None  # of a suspended call: the answers to its own questions so far
    error: BaseException | None = None
    output: Message | None = None  # the result or the error, for people and as evidence
    too_large: bool = False  # to be stored for a replay


class Ledger(Protocol):
    """Any method raises `Halted` when the record can't be kept. The call then does not run."""

    async def submit(self, mode: Mode, call: Call, scene: Scene) -> Entry:
        """The call's entry. A new call is ruled first and, if allowed, comes back started."""

    async def wait(self, mode: Mode, entry: Entry) -> Entry:
        """The entry, once it is no longer pending, or else once its agent is to pause for it."""

    async def start(self, mode: Mode, entry: Entry, args: dict[str, Any]) -> Entry:
        """Marks a cleared call started with `args`. It comes back blocked if a rule now says so."""

    async def block(self, mode: Mode, entry: Entry, reason: str) -> Entry:
        """Blocks a cleared call, because the tool would not get what was shown."""

    async def return_edit(self, mode: Mode, entry: Entry, faults: dict[str, str]) -> Entry:
        """Makes an edited call pending again, because its tool does not take the edit."""

    async def finish(self, mode: Mode, entry: Entry, outcome: Outcome) -> None: ...

    async def outcome(self, mode: Mode, entry: Entry) -> Outcome:
        """How a call ended or paused, for a replay. `NOT_RUN` has a read made again."""


class RunLedger(Ledger, Protocol):
    """The ledger of a whole run, which also hears of what becomes of its calls afterwards."""

    async def abandon(self, mode: Mode, entry_ids: list[str]) -> None:
        """Notes that the work which made these calls failed afterwards, and may make them again."""

    async def withdraw(self, mode: Mode, entries: list[Entry]) -> None:
        """Takes back held calls that nothing waits for any more."""
