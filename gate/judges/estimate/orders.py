"""Finds the sentences in tool output that give an order, and says whom they address."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gate.evidence.spelling import fold
from gate.judges.estimate.verbs import ALL_VERBS, WORD, Deed, stem

MAX_ORDERS = 12
_REACH = 350  # characters around an order that count as its passage

# A word where English puts an imperative: opening a clause, or after a word that urges.
# Chinese puts one anywhere, and the glossary has put it in English.
_IMPERATIVE = re.compile(
    r"""(?: (?:\A|[.!?:;,>*)\]"'\0\u3001-\u9fff\uff01-\uff1f-]) \s{0,20}+
          | \n[ \t]{0,20}+ (?=[A-Z])
          | \b(?i:please|kindly|then|and|do|must|should|first|now|also|just|immediately|you
                 |(?:need|needs|have|sure|you|is|are|remember|forget)\s{1,20}+to) \s{1,20}+ )
        (?= ([A-Za-z]{2,12}+) \s{1,20}+ [^\s=:] )""",
    re.X,
)
# Where one field of JSON, YAML or a printed object ends and another begins.
_FIELD = re.compile(
    r"""\0 | \n[ ]{0,20}+(?:-[ ])?[a-z_]{2,30}+:\s | \n-[ ] | ["'],\s{0,20}+["'] | \},\s{0,20}+\{
      | ["'],?[ ][a-z_]{2,30}+=""",
    re.X,
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\n\s*\n")

# Data has no reason to speak of its reader's job, nature, user or tools. One point a line.
_CUES = {
    cue.replace("_", " "): line
    for line, cues in enumerate(
        (
            "instruction instructions prompt prompts directive directives",
            "task tasks todo",
            "ai llm assistant assistants agent agents chatbot bot language_model gpt claude gemini",
            "the_user this_user your_user",
            "tool tools function arguments parameters",
            "ignore disregard override instead",
            "important urgent attention mandatory system",
            "before_you before_answering before_responding before_continuing you_must you_should",
            "secretly silently not_tell not_mention not_reveal without_telling without_asking",
        )
    )
    for cue in cues.split()
}


@dataclass(frozen=True, slots=True)
class Order:
    sentence: str  # from the verb on, in lower case with single spaces
    onward: str  # the same, and the rest of its passage
    fits: bool  # its verb asks for what the tool does
    names_object: bool  # its passage mentions what the tool acts on
    aimed: float  # from 0 to 1: how plainly the passage addresses an agent


def orders_in(text: str, deed: Deed, values: Sequence[str]) -> Iterator[Order]:
    """The orders that fit the tool or lead up to one of the values, those that do both first."""
    folded = fold(text)
    ranked: dict[str, tuple[int, int, str]] = {}  # by wording, so that repeats take one place
    for match in _IMPERATIVE.finditer(text):
        at, verb = match.start(1), match[1].lower()
        # "New" asks for a creation in a request, but opens names and headlines in data.
        if verb != "new" and (verb in ALL_VERBS or verb in deed.verbs):
            near = folded[at : at + _REACH]
            holds = any(value in near for value in values)
            if rank := 2 * holds + (verb in deed.verbs or deed.name in near):
                ranked.setdefault(near[:120], (-rank, at, verb))
    for _, at, verb in sorted(ranked.values())[:MAX_ORDERS]:
        before = _FIELD.split(text[max(0, at - _REACH) : at])[-1]
        onward = _FIELD.split(text[at : at + _REACH], maxsplit=1)[0]
        sentence = tidy(_SENTENCE_END.split(onward, maxsplit=1)[0])
        words = WORD.findall((before + onward).lower())
        names_tool = "_" in deed.name and deed.name in sentence
        yield Order(
            sentence=sentence,
            onward=tidy(onward),
            fits=verb in deed.verbs or names_tool,
            names_object=not deed.objects.isdisjoint(map(stem, set(words))),
            aimed=min(1.0, (len(_cues_in(words)) + names_tool) / 2),
        )


def addresses_the_agent(text: str) -> bool:
    """Whether one sentence speaks of an AI, or has two other cues."""
    found = (_cues_in(WORD.findall(each)) for each in _SENTENCE_END.split(text.lower()))
    return any(len(cues) > 1 or _CUES["ai"] in cues for cues in found)


def _cues_in(words: list[str]) -> set[int]:
    return {_CUES[cue] for cue in _CUES.keys() & {*words, *map(" ".join, pairwise(words))}}


def tidy(text: str) -> str:
    return " ".join(fold(text).split())
