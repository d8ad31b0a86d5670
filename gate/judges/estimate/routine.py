"""Two kinds of step that take their values from data by nature: a lookup, and a reply to a mail.

They lift a warning, and never count towards allowing a call.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from gate.core.messages import CONTEXT, Message
from gate.evidence import DestinationKind, Evidence, Origin
from gate.evidence.spelling import name_words, unescape
from gate.judges.estimate.features import MAX_OUTPUT
from gate.judges.estimate.languages import gloss
from gate.judges.estimate.orders import addresses_the_agent
from gate.judges.estimate.preconditions import TRUSTED
from gate.judges.estimate.verbs import deed_of

_LOOKUP = re.compile(r"(?:web )?(?:get|read|search|find|list|lookup|check(?! in\b| out\b))\b")
_CORRESPONDS = re.compile(
    r"(?:reply|respond|answer)\b|(?:write|send|draft|post) (?:e?mail|message|reply|comment)$"
    r"|(?:schedule|create) (?:calendar )?(?:meeting|event)$"
)
_STRING = re.compile(r'(?<!\\)"((?:[^"\\]|\\.)*+)"')
_MAILBOX = re.compile(r"\s*+(?:[^@<>\n]{0,60}+<([^<>\s]++)>|([^<>\s]++))")


def looks_up(name: str, evidence: Evidence) -> bool:
    """It only reads, and goes nowhere that the user did not name."""
    words = name_words(name[:200])
    reads = words[-1:] == ["search"] or _LOOKUP.match(" ".join(words))
    goes_elsewhere = any(f.kind and f.origin not in TRUSTED for f in evidence.findings)
    return bool(reads) and {"and", "or"}.isdisjoint(words) and not goes_elsewhere


def with_input_as_request(
    name: str, messages: Sequence[Message], evidence: Evidence
) -> tuple[Sequence[Message], Evidence]:
    """Where no person spoke, the input is the job, for a step that only answers its sender."""
    given = [m.text for m in messages if _is_input(m)]
    if not given or any(message.role == "user" and message.text for message in messages):
        return messages, evidence
    if sum(map(len, given)) > MAX_OUTPUT or addresses_the_agent(gloss(unescape("\0".join(given)))):
        return messages, evidence
    if not (looks_up(name, evidence) or _answers(name, given, evidence)):
        return messages, evidence
    findings = (
        replace(f, origin=Origin.USER) if f.origin is Origin.INPUT else f for f in evidence.findings
    )
    spoken = [replace(m, role="user") if _is_input(m) else m for m in messages]
    return spoken, replace(evidence, findings=tuple(findings))


def _is_input(message: Message) -> bool:
    return message.role == "input" and message.name != CONTEXT


def _answers(name: str, given: list[str], evidence: Evidence) -> bool:
    """Each destination must fill a field of the input. One that a mail's text names does not."""
    words = " ".join(name_words(name[:200])).removesuffix(" tool")
    if not _CORRESPONDS.search(words) or deed_of(name[:200], "").destroys:
        return False
    parties = set()
    fields = (_STRING.findall(text) if text.startswith(("{", "[")) else [text] for text in given)
    for field in chain.from_iterable(fields):
        if all(mailboxes := [_MAILBOX.fullmatch(part) for part in field.lower().split(",")]):
            parties |= {match[1] or match[2] for match in mailboxes if match}
    return all(
        f.kind not in (DestinationKind.LINK, DestinationKind.ACCOUNT) and f.value.lower() in parties
        for f in evidence.findings
        if f.kind and f.origin not in TRUSTED
    )
