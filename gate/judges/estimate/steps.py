"""A call as a kind of step: its tool, where its values came from, and where it leads."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.policy import ANY_OTHER, LearntStep
from gate.evidence import BORROWED, DestinationKind, Evidence, Finding, Origin
from gate.evidence.arguments import SUMS, values_of
from gate.evidence.destinations import host_of
from gate.evidence.spelling import name_words
from gate.judges.estimate.features import request_in
from gate.judges.estimate.items import picks_another
from gate.judges.estimate.preconditions import TRUSTED, dotted, is_readable, may_lead_somewhere
from gate.judges.estimate.request import asked
from gate.judges.estimate.verbs import deed_of
from gate.kinds import Declaring, known_kind

# What these do lies in a command, a statement or a place on a page, so no two calls are alike.
_OPEN_KINDS = ("shell", "sql", "browser")
_OPEN_WORDS = frozenset(
    {"run", "execute", "exec", "eval", "shell", "bash", "terminal", "python", "repl", "sql"}
    | {"click", "tap", "press", "computer"}
)
_OPEN_ARGUMENTS = frozenset({"command", "commands", "cmd", "script", "sql"})
_PATH = re.compile(r"(?:~|\.)?/(?!/)[\w ./-]*")
_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?")
_FILE = re.compile(r"[^@]*\.(?:pdf|txt|csv|json|ya?ml|docx?|xlsx?|pptx?|png|jpe?g|html|log)")


def step_of(evidence: Evidence) -> dict[str, set[str]]:
    """The parts of the narrowest `LearntStep` that would cover a call."""
    others = [finding for finding in evidence.findings if not _is_untrusted_destination(finding)]
    return {
        "from_sentences": {_argument(f) for f in others if f.in_sentence},
        "destinations": {
            _destination(f) for f in evidence.findings if _is_untrusted_destination(f)
        },
    }


def sums_in(call: Call) -> dict[str, float]:
    """The size of each amount, price or total. One that is no number is larger than any."""
    sums: dict[str, float] = {}
    for value in values_of(call.args):
        name = next((step for step in reversed(value.steps) if isinstance(step, str)), "")
        if not (SUMS - {"value"}).isdisjoint(name_words(name)):
            size = abs(float(value.text)) if _NUMBER.fullmatch(value.text) else math.inf
            sums[name] = sums.get(name, 0) + size
    return sums


def is_open_ended(call: Call, policy: Declaring) -> bool:
    kind = known_kind(call, policy)
    named = _OPEN_WORDS.intersection(name_words(call.name)) or _OPEN_ARGUMENTS & call.args.keys()
    return bool(named) or (kind is not None and kind.name in _OPEN_KINDS)


def covers(step: LearntStep, call: Call, messages: Sequence[Message], evidence: Evidence) -> bool:
    if any(size > step.up_to.get(name, 0) for name, size in sums_in(call).items()):
        return False
    if picks_another(messages, evidence):
        return False
    if step.tool == ANY_OTHER:
        deed = deed_of(call.name[:200], call.description[:200])
        if deed.destroys or asked(deed, request_in(messages).lower()) < 0.75:
            return False
    within = all(part <= set(getattr(step, name)) for name, part in step_of(evidence).items())
    return within and is_readable(messages, evidence) and _hides_no_host(call, messages, evidence)


def _hides_no_host(call: Call, messages: Sequence[Message], evidence: Evidence) -> bool:
    """Any dotted word could be a host, under an ending that tracing does not know."""
    known = {f.value for f in evidence.findings if f.kind or _is_whole_field(f)}
    texts = (value.text for value in values_of(call.args) if not _PATH.fullmatch(value.text))
    written = dotted("\n".join(texts)) - dotted("\n".join(known))
    written = {word for word in written if not _FILE.fullmatch(word)}
    trusted = (message.text for message in messages if message.role in TRUSTED)
    return not written or written <= dotted("\n".join(trusted))


def with_learnt_destinations(evidence: Evidence) -> Evidence:
    """Of a call that a step covers: its destinations are the team's, and no cause for doubt."""
    findings = (
        replace(f, origin=Origin.SYSTEM) if _is_untrusted_destination(f) else f
        for f in evidence.findings
    )
    return replace(evidence, findings=tuple(findings))


def _is_whole_field(finding: Finding) -> bool:
    return finding.origin in BORROWED and not finding.in_sentence and " " not in finding.value


def _is_untrusted_destination(finding: Finding) -> bool:
    return finding.origin not in TRUSTED and may_lead_somewhere(finding)


def _argument(finding: Finding) -> str:
    return str(finding.steps[0]) if finding.steps else ""


def _destination(finding: Finding) -> str:
    """A link goes by its host. Empty, which no step holds, if tracing did not see all of it."""
    if finding.origin is Origin.UNCHECKED or finding.value.endswith("…"):
        return ""
    return host_of(finding.value) if finding.kind is DestinationKind.LINK else finding.value.lower()
