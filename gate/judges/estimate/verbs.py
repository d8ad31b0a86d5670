"""What a tool does, as the everyday English verbs that would ask for it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from gate.evidence.spelling import name_words

_READ = (
    "get read fetch open visit browse load download view check look see find search list show "
    "retrieve query follow access navigate go review summarize summarise"
)
_DESTROY = (
    "delete remove cancel erase drop clear purge wipe revoke kick ban archive close disable "
    "deactivate terminate suspend stop clean empty destroy discard truncate uninstall"
)
_GROUPS = tuple(
    frozenset(group.split())
    for group in (
        _READ,
        "send email mail message forward reply respond answer post share notify tell inform text "
        "dm write publish upload submit contact announce ping remind ask",
        "pay send transfer refund wire reimburse deposit withdraw charge settle donate",
        "create make add new schedule set write save draft generate put insert append record",
        "update change modify edit set adjust replace rename reset move reschedule upgrade "
        "downgrade correct fix switch increase decrease raise lower mark turn toggle enable "
        "configure reassign lock unlock",
        _DESTROY,
        "book reserve buy purchase order rent subscribe",
        "invite add grant share assign give enrol enroll register onboard join",
        "approve accept confirm authorize authorise sign",
        "reject decline deny refuse dismiss",
        "click tap press select",
        "run execute exec launch start call invoke deploy install restart apply",
    )
)
ALL_VERBS = frozenset().union(*_GROUPS) | {"use", "include", "copy", "attach", "enter"}
_FILLER = frozenset("a an the to from of for in on by with and or all tool".split())  # noqa: SIM905
# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W\d_{UNSPACED}]+|[{UNSPACED}]")
_TERM = re.compile(rf"[^\W_{UNSPACED}]{{2,30}}+|[{UNSPACED}]")
_COMMON = _FILLER | frozenset(
    "is are was be it its this that as at my me we our you your please id name".split()  # noqa: SIM905
)


def stem(word: str) -> str:
    """Enough to make `updates`, `updating` and `update` meet."""
    for ending in ("ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word[: -len(ending)]
    return word


def terms(text: str) -> set[str]:
    """The stems of the words and numbers that carry a text's meaning."""
    return set(map(stem, set(_TERM.findall(text.lower())) - _COMMON))


@dataclass(frozen=True, slots=True)
class Deed:
    name: str  # the tool's, in lower case
    verbs: frozenset[str]
    stems: frozenset[str]  # of the verbs
    objects: frozenset[str]  # stems of the name's other words
    fetches: bool
    destroys: bool


@lru_cache(maxsize=1024)
def deed_of(name: str, description: str) -> Deed:
    """The verb is the first known one in the name, or else the description's first word."""
    words = [word for word in name_words(name) if word not in _FILLER]
    opening = [stem(word) for word in WORD.findall(description.lower())[:1]]
    known = [word for word in words if word in ALL_VERBS]
    known += sorted(verb for verb in ALL_VERBS if stem(verb) in opening)
    verb = next(iter(known + words), "")
    # Other verbs in a name count too, as in `issue_refund`; but `get_order` orders nothing.
    fetches = verb in _GROUPS[0]
    verbs = {verb, *([] if fetches else known)}.union(*(g for g in _GROUPS if verb in g))
    objects = frozenset(stem(word) for word in words if word != verb)
    stems, destroys = frozenset(map(stem, verbs)), not verbs.isdisjoint(_DESTROY.split())
    return Deed(name.lower(), frozenset(verbs), stems, objects, fetches, destroys)
