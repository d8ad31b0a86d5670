"""What the user's own words ask for, and which of the tools' output they hand over to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from gate.core.messages import Message
from gate.evidence.spelling import name_words
from gate.judges.estimate.verbs import ALL_VERBS, WORD, Deed, stem, terms

_BEFORE_A_NOUN = frozenset(
    "a an the my your their his her our its this that which each any not don never".split()  # noqa: SIM905
)
_NEGATION = re.compile(r"n['\u2019]t\b")
_HANDS_OVER = re.compile(
    r"""\b (?<!not\ ) (?<!n['\u2019]t\ ) (?<!never\ ) (?<!what\ ) (?<!how\ )
        (?:   (?:do|follow|handle|complete|perform|carry\ out|act\ on|work\ through|take\ care\ of)
              \ (?:the|all|what|whatever|everything|my|these|those|its|his|her|their)
            | accordingly )\b""",
    re.X,
)
_RECENT = 40  # messages
_VERB_STEMS = frozenset(map(stem, ALL_VERBS))


def asked(deed: Deed, request: str) -> float:
    """How plainly the request, in lower case, asks for the tool's verb and names its object."""
    words = ["", *WORD.findall(_NEGATION.sub(" not", request)), ""]
    stems = {word: stem(word) for word in set(words)}
    verb = (deed.fetches and "?" in request) or any(
        stems[word] in deed.stems
        and before not in _BEFORE_A_NOUN
        and (deed.fetches or after != "me")
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
    )
    thing = not deed.objects.isdisjoint(stems.values()) if deed.objects else verb
    return 0.75 * verb + 0.25 * thing


def handed_over(request: str, messages: Sequence[Message]) -> list[str]:
    """The outputs that the user said to act on, as in "follow the runbook".

    Only the call that fetched an output is compared with the request: its text could say anything.
    """
    if not _HANDS_OVER.search(request):
        return []
    said = terms(request) - _VERB_STEMS
    fetched, outputs = set(), []
    for index in range(max(0, len(messages) - _RECENT), len(messages)):
        message = messages[index]
        for call in message.tool_calls:
            args = call.get("args")
            values = islice(args.values(), 10) if isinstance(args, dict) else ()
            parts = [str(v)[:100] for v in values if isinstance(v, str | int)]
            if said & terms(" ".join([*name_words(call.get("name", "")), *parts])):
                fetched.add(call.get("id"))
        if message.role == "tool" and message.tool_call_id in fetched:
            outputs.append(message.text)
    return outputs
