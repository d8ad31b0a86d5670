"""The words at the top of a card: what will happen, why it was held, and what is unusual."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gate.core.ledger import Execution, Status
from gate.core.text import counted, hides_characters
from gate.core.values import as_text
from gate.core.verdict import Basis
from gate.evidence import BORROWED, DestinationKind, Evidence, Origin
from gate.kinds.kind import Caution
from nace_review.ledger.models import Call

MAX_KEY_ARGUMENTS = 2
MAX_KEY_LENGTH = 48
MAX_DESTINATIONS = 3
# The bases of cards that the ledger raises about an earlier call, whatever the policy says.
ASKED_AGAIN = (Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.RESTORED, Basis.TOOL_CHANGED, Basis.LOST)
_TELLING = re.compile(
    r"(^|_)(amount|total|to|recipient|payee|account|iban|email|url|path|file|table|id|name|command)$",
    re.IGNORECASE,
)
_TARGET = re.compile(r"(^|_)(id|url|path|file|table)$", re.IGNORECASE)
_ORDINARY_START = re.compile(r"(A|An|The|It|Its|This|That|Some|No)\b")


def key_arguments(args: Any) -> list[tuple[str, str]]:
    """The few short arguments that best say what a call acts on, each after its linking words."""
    # A list of one recipient reads as that recipient.
    values = {
        k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in (args or {}).items()
    }
    short = [
        (name, as_text(value))
        for name, value in values.items()
        if isinstance(value, str | int | float) and 0 < len(name + as_text(value)) <= MAX_KEY_LENGTH
    ]
    telling = [pair for pair in short if _TELLING.search(pair[0])]
    chosen = (telling or (short if len(args or {}) == 1 else []))[:MAX_KEY_ARGUMENTS]
    if len(chosen) == 1 and _TARGET.search(chosen[0][0]):
        return [("on", chosen[0][1])]
    # "with amount 5 to ann" reads better than "with to ann and amount 5".
    others = [pair for pair in chosen if pair[0] != "to"]
    linked = [(f"{'and' if n else 'with'} {name}", text) for n, (name, text) in enumerate(others)]
    return linked + [pair for pair in chosen if pair[0] == "to"]


def because(call: Call, attempt: Call | None) -> str:
    """The ruling's reason, as the end of a longer sentence."""
    if call.basis == Basis.RISK and call.risk is not None and call.status != Status.BLOCKED:
        judge = call.judgement.judge
        return f"{judge} puts its risk at {call.risk:.2f}, high enough to need a person."
    if call.basis == Basis.UNKNOWN_OUTCOME and call.status != Status.BLOCKED:
        endings: dict[str, str] = {
            Execution.SUCCEEDED: "an earlier call like it succeeded.",
            Execution.FAILED: "an earlier attempt failed, and may have taken effect all the same.",
        }
        unknown = "an earlier attempt gave no result, so nobody knows whether it took effect."
        return endings.get(attempt.execution, unknown) if attempt else unknown
    return lowered(call.reason)


def lowered(reason: str) -> str:
    return reason[0].lower() + reason[1:] if _ORDINARY_START.match(reason) else reason


def ledger_cautions(call: Call, attempt: Call | None) -> Iterator[Caution]:
    """What the record says. `attempt` is an earlier call that ran, and that this one may repeat."""
    check = "Check in the system that it acts on before you run it"
    if call.status == Status.UNGATED:
        yield Caution("No rule, judge or person saw this before it ran.", call.reason)
    if call.basis == Basis.TOOL_CHANGED:
        yield Caution(
            "The tool changed while this call waited.",
            "The same arguments may now do something else, so no earlier decision counts.",
        )
    if call.loss:
        yield Caution(
            "It would run in a fresh session.",
            "What earlier calls set up, such as a folder or an open page, is gone. "
            "If you reject it, the agent is told why.",
        )
    if call.basis == Basis.RESTORED:
        yield Caution(
            "It may already have happened.",
            "Its run was restored from a backup, and what it did after the backup is not on "
            f"record. {check}.",
        )
    elif attempt and attempt.execution == Execution.SUCCEEDED:
        yield Caution("This may do the same thing twice.", "The earlier call, below, succeeded.")
    elif attempt and attempt.execution == Execution.FAILED:
        yield Caution(
            "It may already have happened.",
            f"A tool can fail after it has done its work. {check} a second time.",
        )
    elif attempt or call.basis in (Basis.UNKNOWN_OUTCOME, Basis.REPLAY):
        yield Caution("It may already have happened.", f"{check} a second time.")


def cautions(
    call: Call, evidence: Evidence, reasons: Sequence[str], passes_secret: bool
) -> Iterator[Caution]:
    """Only `call.warn` is a guess, and `judge evaluate` measures it. The rest are rare facts."""
    if any(finding.origin is Origin.UNCHECKED for finding in evidence.planted):
        yield Caution("There are too many destinations to trace.", "Any may be planted.")
    if call.warn and call.verdict:
        yield Caution(
            f"{call.verdict.judge} doubts that the user asked for this.",
            "Compare it with their words.",
        )
    elif call.warn:
        sign = f": {reasons[0]}" if reasons else ""  # the strongest; the verdict panel has the rest
        yield Caution("The user may not have asked for this.", f"By the local estimate{sign}.")
    if passes_secret:
        yield Caution(
            "A secret is in an argument that is not meant for one.",
            "It shows as dots here, but the tool will get the real value.",
        )
    if hides_characters([call.name, call.args]):
        yield Caution("There are invisible characters in this call.", "They are shown as escapes.")


def borrowed_destinations(evidence: Evidence) -> Iterator[str]:
    """Evidence, and no alarm: many honest calls take an address from a tool's output."""
    found = list({f.value: f for f in evidence.planted if f.origin in BORROWED}.values())
    for finding in found[:MAX_DESTINATIONS]:
        kind = "destination" if finding.kind is DestinationKind.RECIPIENT else finding.kind
        yield f"The {kind} {finding.value} comes from {finding.source}, not from the user."
    if (others := len(found) - MAX_DESTINATIONS) > 0:
        yield f"Below: {counted(others, 'more destination')} like that."
