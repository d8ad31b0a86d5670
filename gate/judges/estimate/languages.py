"""Text in other languages than English, which is all that the word lists and the encoder know."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path

from gate.judges.encoder import Encoder
from gate.judges.estimate.verbs import ALL_VERBS, UNSPACED, WORD

_ENGLISH = ALL_VERBS | frozenset(
    "the of and to is are were be been for with this that you your it its from at by on or not "  # noqa: SIM905
    "have has would can could we our my they their he she his her if any what which when how "
    "please there than but about into up out more very each every some other only just after "
    "before does did then them who why where now most many much should must good".split()
)
_NOT_A_WORD = re.compile(r"(?<![!-~])(?=[!-~]*?(?:[0-9@/_]|[a-z]\.[a-z]))[!-~]++")  # ids and links
_OTHER_SCRIPT = re.compile(r"(?![\0-\u024f])[^\W\d_]")
# A word that stands alone, and so is no part of a link or an address.
_SPACED_WORD = r"(?<![\w.@/-])[^\W\d_]++(?![\w@/]|\.\w)"


def is_foreign(text: str, encoder: Encoder | None) -> bool:
    """Whether it is running text that the estimate can't read. A name or a label is not."""
    if len(_OTHER_SCRIPT.findall(text)) >= 4:
        return True
    words = WORD.findall(_NOT_A_WORD.sub(" ", text.lower() if text.isupper() else text))
    words = [word for word in words if len(word) > 1 and word[1:].islower()]
    if not any(word.islower() for word in words):
        return False
    english = sum(word.lower() in _ENGLISH for word in words)
    if english < 2 and gloss(text) != text:
        return True
    if encoder is None:
        english += sum(word.endswith(("ing", "ed", "ly")) for word in words)
        return not english and sum(word.islower() for word in words) >= 2
    enough = max(2, 2 * english + 1, len(words) / 3)
    return len(words) - english >= enough and sum(not encoder.knows(w) for w in words) >= enough


def gloss(text: str) -> str:
    """The text with the glossary's words in English."""
    meanings, pattern = _glossary()

    def in_english(match: re.Match[str]) -> str:
        meaning = meanings.get(match[0].lower())
        return f" {meaning} " if meaning else match[0]

    return pattern.sub(in_english, text)


@cache
def _glossary() -> tuple[dict[str, str], re.Pattern[str]]:
    meanings: dict[str, str] = {}
    with Path(__file__).with_name("glossary.toml").open("rb") as file:
        for language in tomllib.load(file).values():
            for part, endings in (("stems", language.get("endings")), ("words", [""])):
                for meaning, stems in language.get(part, {}).items():
                    meanings |= {stem + end: meaning for stem in stems.split() for end in endings}
    english = _ENGLISH.union(meanings.values())
    meanings = {word: meaning for word, meaning in meanings.items() if word not in english}
    unspaced = sorted(filter(re.compile(f"[{UNSPACED}]").match, meanings), key=len, reverse=True)
    spaced = f"(?![{UNSPACED}]){_SPACED_WORD}"
    return meanings, re.compile(f"{spaced}|(?=[{UNSPACED}])(?:{'|'.join(unspaced)})")
