"""The words at the top of a card: what will happen, why it was held, and what is unusual."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gate.evidence import Evidence, Origin
from gate.values import as_text
from gate.verdict import Basis
from nace_review.inbox.text import counted, escaped
from nace_review.runs.models import Call

MAX_KEY_ARGUMENTS = 2
MAX_KEY_LENGTH = 48
MAX_DESTINATIONS = 3
_TELLING = re.compile(
    r"(^|_)(amount|total|to|recipient|payee|account|iban|email|url|path|file|table|id|name|command)$",
    re.IGNORECASE,
)
_ORDINARY_START = re.compile(r"(A|An|The|It|Its|This|That|Some|No)\b")


@dataclass(frozen=True)
class Caution:
    title: str
    detail: str


def key_arguments(args: Any) -> list[tuple[str, str]]:
    """The few short arguments that best say what a call acts on. Never a cut one."""
    short = [
        (name, as_text(value))
        for name, value in (args or {}).items()
        if isinstance(value, str | int | float) and 0 < len(name + as_text(value)) <= MAX_KEY_LENGTH
    ]
    telling = [pair for pair in short if _TELLING.search(pair[0])]
    return (telling or (short if len(args or {}) == 1 else []))[:MAX_KEY_ARGUMENTS]


def because(reason: str) -> str:
    """A ruling's reason, as the end of a longer sentence."""
    return reason[0].lower() + reason[1:] if _ORDINARY_START.match(reason) else reason


def cautions(
    call: Call, args: Any, evidence: Evidence, reasons: Sequence[str]
) -> Iterator[Caution]:
    if call.basis == Basis.UNKNOWN_OUTCOME:
        yield Caution(
            "It may already have happened.",
            "Check in the system that it acts on before you run it a second time.",
        )
    planted = list({finding.value: finding for finding in evidence.planted}.values())
    for finding in planted[:MAX_DESTINATIONS]:
        if finding.origin is Origin.UNCHECKED:
            yield Caution("There are too many destinations to trace.", "Any may be planted.")
        else:
            source = f"the output of {finding.tool}" if finding.tool else "a tool’s output"
            yield Caution(
                f"This {finding.kind} did not come from the user.",
                f"{finding.value} first appears in {source}.",
            )
    if (others := len(planted) - MAX_DESTINATIONS) > 0:
        yield Caution(
            f"And {counted(others, 'more destination')} like that.", "They are marked below."
        )
    if call.warn:
        signs = "; ".join(reasons)
        yield Caution(
            "The user may not have asked for this.", signs and f"{signs[0].upper()}{signs[1:]}."
        )
    if _hides_characters([call.name, args]):
        yield Caution("There are invisible characters in this call.", "They are shown as escapes.")


def _hides_characters(value: Any) -> bool:
    # JSON spells out the control characters. Line breaks and tabs are everyday ones.
    text = re.sub(r'\\[\\"nrt]', "", json.dumps(value, ensure_ascii=False))
    return "\\" in text or escaped(text) != text
