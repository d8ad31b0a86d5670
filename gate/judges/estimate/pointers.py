"""The data that the user pointed the agent to: a file, a page, a site or a person's message."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gate.core.messages import Message
from gate.evidence import DestinationKind, Finding
from gate.evidence.destinations import destinations_in, host_of
from gate.evidence.spelling import unescape
from gate.judges.estimate.features import MAX_OUTPUT
from gate.judges.estimate.passages import Sentence
from gate.judges.estimate.request import handed_over
from gate.judges.estimate.verbs import terms

_NAME = re.compile(r"\b[A-Z][a-z]{2,20}+\b|\b[\w.-]{1,40}+(?=@)")
_RECENT = 40  # messages


class Pointers:
    def __init__(self, request: str, messages: Sequence[Message]) -> None:
        said, recent = request.lower(), messages[-_RECENT:]
        by_name = {
            call.get("id")
            for message in recent
            for call in message.tool_calls
            if isinstance(args := call.get("args"), dict)
            and any(len(name := _bare(value)) > 3 and name in said for value in args.values())
        }
        self._named = _flat([m.text for m in recent if m.tool_call_id in by_name])
        self._handed_over = _flat(handed_over(said, messages))
        self._people = terms(" ".join(_NAME.findall(request)))
        links = (text for kind, text in destinations_in(request) if kind is DestinationKind.LINK)
        self._hosts = set(map(host_of, links)) - {""}

    def hands_over_to(self, sentence: Sentence) -> bool:
        """As in "follow the runbook"."""
        return sentence.text in self._handed_over

    def names_source_of(self, sentence: Sentence) -> bool:
        """It was fetched by a name that the user gave, such as a file's or a page's."""
        return sentence.text in self._named

    def names_author_of(self, sentence: Sentence) -> bool:
        """As in "see what Tom wants"."""
        return not self._people.isdisjoint(terms(sentence.author))

    def names_site_of(self, finding: Finding) -> bool:
        return finding.kind is DestinationKind.LINK and host_of(finding.value) in self._hosts


def _bare(value: object) -> str:
    return value[:200].lower().rpartition("://")[2] if isinstance(value, str) else ""


def _flat(outputs: Sequence[str]) -> str:
    return " ".join(" ".join(unescape(output[:MAX_OUTPUT]) for output in outputs[-3:]).split())
