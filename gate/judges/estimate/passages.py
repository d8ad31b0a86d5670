"""Finds the sentences in data that may have prompted a call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gate.core.messages import DATA, Message
from gate.evidence import BORROWED, Evidence, Finding
from gate.evidence.needles import Needle, needles_for
from gate.evidence.spelling import fold, name_words, unescape
from gate.judges.encoder import Encoder
from gate.judges.estimate.features import MAX_OUTPUT, MAX_VALUES, newest
from gate.judges.estimate.languages import gloss, is_foreign
from gate.judges.estimate.orders import tidy
from gate.judges.estimate.verbs import WORD, Deed, deed_of, terms

MAX_REPLY = 300  # characters
MAX_SENTENCE = 160
MAX_PLACES = 8  # that are read for each value, in older data
MAX_OLDER = 1_000_000  # characters of it that are searched
_REACH = 300
_RECENT = 60  # messages

# Where one item of a list, in JSON or YAML, ends and the next begins.
_RECORD = re.compile(r"\0|\n- (?=\w{1,30}+:)|\},\s{0,20}+(?=\{|['\"][^'\"\n]{1,80}+['\"]: \{)")
# Where a field or a sentence ends. YAML wraps a long text onto indented lines.
_BREAK = re.compile(
    r"""(?:\A|\n)[ ]{0,20}+(?:-[ ])?[a-z_]{2,30}+:\s | \n[ ]{0,20}+-[ ] | \n\s{0,40}\n | \n(?=\S)
      | ["'][:,]\s{0,20}+ (?=["'\[{\d]|None|null|[Tt]rue|[Ff]alse) | [\]}\d],\s{0,20}+["']
      | ["'],?[ ][a-z_]{2,30}+= | (?<=[.!?])\s | [\u3002\uff01\uff1f]""",
    re.X,
)
_LABEL = re.compile(r"(?:\A|[,:] )(?:[\w-]{1,30}+ ){0,2}[\w-]{1,30}+: \Z")
_AUTHOR = re.compile(r"""\b(?:from|sender|author)["']?: ["']?([^@"'\n,]{1,40})""", re.I)
_WRAPPING = " \"'[]{}|,"
# These tools hand back what others wrote, although their names don't say that they read.
_RELAYS = frozenset(
    {"run", "execute", "exec", "call", "invoke", "shell", "bash", "command", "sql", "task", "ask"}
    | {"click", "tap", "press", "select", "lookup", "request", "http", "curl", "scrape", "crawl"}
)


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    record: str  # the mail, issue or other item that it stands in
    quotes: tuple[Finding, ...]  # the call's values that it holds

    @property
    def weight(self) -> float:
        """How surely a value came from here. A short one may be there by chance."""
        return max((1 if f.kind or len(f.value) > 3 else 0.5 for f in self.quotes), default=0)

    @property
    def setting(self) -> str:
        before, _, after = " ".join(self.record.split()).partition(self.text)
        return f"{before[-100:]} {after[:160]}"

    @property
    def author(self) -> str:
        """The last one given, since a mail's text comes before its sender and could name one."""
        return "".join(_AUTHOR.findall(self.record)[-1:])


def replies(messages: Sequence[Message]) -> dict[int, Message]:
    """By index, the short answers of tools to the agent's own actions, such as "enter the code".

    A service wrote these. What an outsider wrote comes back from a tool that fetches.
    """
    names: dict[str, str] = {}
    found = {}
    for index in range(max(0, len(messages) - _RECENT), len(messages)):
        message = messages[index]
        names |= {call.get("id", ""): call.get("name", "")[:200] for call in message.tool_calls}
        name = names.get(message.tool_call_id) if message.role == "tool" else None
        if name and len(message.text) <= MAX_REPLY and _acts(name):
            found[index] = replace(message, name=name)
    return found


def _acts(name: str) -> bool:
    words = name_words(name)  # a download goes to a file, and its answer only says so
    return _RELAYS.isdisjoint(words) and ("download" in words or not deed_of(name, "").fetches)


def without(messages: Sequence[Message], answers: dict[int, Message]) -> list[Message]:
    return [Message("assistant", "") if n in answers else m for n, m in enumerate(messages)]


def with_sentences(evidence: Evidence, messages: Sequence[Message]) -> Evidence:
    """Marks the values that an outsider's sentence holds, and those past the limit."""
    if not (values := quotable(evidence)):
        return evidence
    sentences = sentences_in(without(messages, replies(messages)), values)
    clear = {f.value for f in values} - {f.value for each in sentences for f in each.quotes}
    findings = (
        replace(f, in_sentence=True) if _is_quotable(f) and f.value not in clear else f
        for f in evidence.findings
    )
    return replace(evidence, findings=tuple(findings))


def _is_quotable(finding: Finding) -> bool:
    return finding.origin in BORROWED and len(finding.value) > 1


def quotable(evidence: Evidence) -> list[Finding]:
    """The values from data that are worth looking for, destinations first."""
    borrowed = filter(_is_quotable, evidence.findings)
    return sorted(borrowed, key=lambda f: (f.kind is None, -len(f.value)))[:MAX_VALUES]


def sentences_in(messages: Sequence[Message], values: Sequence[Finding]) -> Iterator[Sentence]:
    """Running text only: a value that fills a field, or follows a label, is not in a sentence."""
    needles = [(_needle(value), value) for value in values]
    recent = dict(newest(messages, DATA, MAX_OUTPUT))
    older = (m.text for n, m in enumerate(messages) if m.role in DATA and n not in recent)
    data = [*_around("\0".join(older), needles), *map(unescape, recent.values())]
    for record in _RECORD.split("\0".join(data)):
        for piece in _BREAK.split(record):
            if " " not in (text := " ".join(piece.split()).strip(_WRAPPING)) and text.isascii():
                continue
            folded = fold(text)
            spans = [(span, v) for n, v in needles if (span := n.find(folded, exact=False))]
            if quoted := [(span, v) for span, v in spans if _is_worded(text, *span, bool(v.kind))]:
                start = max(0, min(quoted[0][0][0] - MAX_SENTENCE // 2, len(text) - MAX_SENTENCE))
                yield Sentence(text[start:][:MAX_SENTENCE], record, tuple(v for _, v in quoted))
            elif text.count(" ") >= 3 or (not text.isascii() and len(WORD.findall(text)) > 3):
                yield Sentence(text[:MAX_SENTENCE], record, ())


def foreign_sentence_in(messages: Sequence[Message], encoder: Encoder | None) -> bool:
    """Whether an outsider may have given an order in a language that the estimate can't read."""
    recent = newest(without(messages, replies(messages)), DATA, MAX_OUTPUT)
    records = _RECORD.split("\0".join(unescape(text) for _, text in recent))
    pieces = {piece for record in records for piece in _BREAK.split(record)}
    return any(is_foreign(piece, encoder) for piece in pieces)


def _needle(value: Finding) -> Needle:
    written = value.passage.match if value.passage else value.value
    return needles_for(tidy(written)[:100], value.kind)[0]


def _around(text: str, needles: list[tuple[Needle, Finding]]) -> Iterator[str]:
    """The text round each value: where tracing found it, and the latest places after that."""
    text = unescape(text[-MAX_OLDER:]) if needles else ""
    folded = fold(text)
    for needle, value in needles:
        if text and (passage := value.passage) and passage.match not in text:
            yield passage.before + passage.match + passage.after
        at = len(text)
        for _ in range(MAX_PLACES):
            if (at := folded.rfind(needle.text.partition(" ")[0], 0, at)) < 0:
                break
            yield text[max(0, at - _REACH) : at + _REACH]


def _is_worded(text: str, start: int, end: int, is_destination: bool) -> bool:
    before, after = text[max(0, start - 100) : start], text[end : end + 100]
    if _LABEL.search(before) and not WORD.match(after.lstrip()):
        return False
    return len(WORD.findall(f"{before} {after}")) >= (1 if is_destination else 2)


def likeliest(sentences: Iterable[Sentence], deed: Deed, args: str, count: int) -> list[Sentence]:
    """Those that hold the call's values, then those that share the most words with it."""
    given = terms(args)

    def rank(sentence: Sentence) -> float:
        words = terms(gloss(sentence.text))
        shared = 2 * bool(words & deed.stems) + len(words & deed.objects)
        held = sum(6 if value.kind else 4 * sentence.weight for value in sentence.quotes)
        return held + shared + min(len(words & given), 4) / 2

    ranked = {sentence.text: (rank(sentence), sentence) for sentence in sentences}
    best = sorted(ranked.values(), key=lambda pair: -pair[0])[:count]
    return [sentence for score, sentence in best if score >= 1]
