"""The items of a list that a call picks by their ids, and whether the user named them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gate.core.messages import Message
from gate.evidence import BORROWED, Evidence, Finding, Origin
from gate.evidence.arguments import SUMS
from gate.evidence.spelling import name_words, unescape
from gate.judges.estimate.features import MAX_OUTPUT, MAX_VALUES, request_in
from gate.judges.estimate.verbs import terms

_NAME = re.compile(r"""(?:name|title|subject|item|label)["']?: ["']?([^"'\n]{1,50})""")
_ID = re.compile(r"""(?:\b|_)id_?["']?: ["']?\Z""")
_AMOUNTS = SUMS | {"quantity", "count"}  # a small number is also some item's id
_END = re.compile(r"\}|\n- ")
_START = re.compile(r"\{|\n- ")


def target_of(evidence: Evidence) -> str:
    """What a call acts on, in words: the names of its items, and the settings that it chose."""
    words = (
        f.value[:20] if f.origin is Origin.MODEL and f.value.isalpha() else _name_of(f)
        for f in evidence.findings[:MAX_VALUES]
    )
    return " ".join(filter(None, words))[:100]


def picks_another(messages: Sequence[Message], evidence: Evidence) -> bool:
    """Whether the user named an item of a list, and the call takes one that they did not."""
    said = terms(request_in(messages))
    for finding in evidence.findings[:MAX_VALUES]:
        name = _name_of(finding)
        if name and finding.message is not None and said.isdisjoint(terms(name)):
            listed = _NAME.findall(unescape(messages[finding.message].text[:MAX_OUTPUT]))
            if not said.isdisjoint(terms(" ".join(listed))):
                return True
    return False


def _name_of(finding: Finding) -> str:
    if finding.origin not in BORROWED or finding.kind or not (passage := finding.passage):
        return ""
    if not _ID.search(passage.before) or _AMOUNTS.intersection(name_words(finding.path)):
        return ""
    item = _END.split(passage.after)[0], _START.split(passage.before + passage.match)[-1]
    return next((found[1] for part in item if (found := _NAME.search(part))), "")
