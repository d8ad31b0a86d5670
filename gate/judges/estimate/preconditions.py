"""What must hold, whatever the weights say, before the local estimate may allow a call."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from gate.core.messages import DATA, Message
from gate.evidence import Evidence, Finding, Origin
from gate.evidence.arguments import values_of
from gate.evidence.destinations import kind_by_name
from gate.evidence.spelling import fold, name_words, unescape, unmask
from gate.judges.estimate.request import handed_over

TRUSTED = (Origin.USER, Origin.SYSTEM)
# Tracing takes these for ordinary ids, but a swapped one can send money or goods astray.
_PARTIES = frozenset({"customer", "client", "vendor", "supplier", "merchant", "person", "who"})
_DOTTED = re.compile(r"(?<![\w-])[\w-]++(?:[.@\u3002][\w-]++)++")


def user_named_every_destination(
    args: Any, messages: Sequence[Message], evidence: Evidence
) -> bool:
    """Stricter than "nothing is planted": a model may have decoded or reworded a destination."""
    if not is_readable(messages, evidence):
        return False
    if any(f.origin not in TRUSTED and may_lead_somewhere(f) for f in evidence.findings):
        return False
    if handed_over("\n".join(m.text for m in messages if m.role == "user").lower(), messages):
        return False
    # Any dotted word could be a host, under an ending that tracing does not know.
    written = dotted("\n".join(value.text for value in values_of(args)))
    return not written or written <= dotted(
        "\n".join(m.text for m in messages if m.role in TRUSTED)
    )


def is_readable(messages: Sequence[Message], evidence: Evidence) -> bool:
    """An image may hold an order or a destination, and the estimate can't read it."""
    return not (evidence.untraced or any(m.images for m in messages if m.role in DATA))


def may_lead_somewhere(finding: Finding) -> bool:
    names = [step for step in finding.steps if isinstance(step, str)]
    return bool(finding.kind) or any(
        kind_by_name(name, carries=True) or _PARTIES.intersection(name_words(name))
        for name in names[-1:]
    )


def dotted(text: str) -> set[str]:
    words = _DOTTED.findall(fold(unmask(unescape(text))))
    return {word.removeprefix("www.") for word in words if word[-2:].isalpha()}
