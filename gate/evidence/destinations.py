"""Recognises the places that a call could send data or money to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from gate.evidence.findings import DestinationKind
from gate.evidence.spelling import name_words

# Letters of the scripts that put spaces between words: Chinese may touch an address directly.
LETTER = "0-9a-z\u00c0-\u052f"

# Each branch starts only at the edge of a word and never backtracks, so a scan is linear.
_DESTINATION = re.compile(
    rf"""
    (?<![{LETTER}]) (?:
      (?P<link> [a-z][a-z0-9+]{{1,15}}+ :// [^\s<>"`]++ )
    | (?<![_.+%-]) (?P<address> [{LETTER}_.+%-]++ @ [{LETTER}-]++ (?:\.[{LETTER}-]++)++ )
    | (?<![{LETTER}][_.-]) (?<!--)
      (?P<host> [{LETTER}][{LETTER}-]*+ (?:\.[{LETTER}-]++)++ )
      (?= (?P<port> :\d{{2,5}}+ )?+ (?P<path> [/?] (?=[^\s<>"`]) )? )
    | (?P<account>
        [a-z]{{2}}\d\d (?: [a-z0-9]{{10,30}}+
                         | (?:[ -](?:(?-i:[A-Z0-9]{{4}})|\d{{4}}|[a-z]{{4}}(?=[ -]\d{{4}}))){{2,7}}+
                           (?:[ -]\d{{1,3}}+)?+ )
        | 0x[0-9a-f]{{40}} | bc1[a-z0-9]{{25,60}}+
        | (?-i:[13](?=\w{{0,33}}[G-Z])[A-Za-z1-9]{{25,34}}+)
      ) (?![{LETTER}])
    | (?P<date> (?: \d{{4}}-\d\d?-\d\d? | \d\d?-\d\d?-\d{{4}} | (?:19|20)\d\d\ ?-\ ?(?:19|20)\d\d )
        (?![\d-]) )
    | (?P<phone> \+\d (?:[ .()-]{{0,2}}+\d){{6,14}}+ | \(\d{{2,4}}\) (?:[ .-]?+\d){{6,10}}+ )
    | (?P<digits> \d (?:[ -]?+\d){{7,33}}+ ) (?![{LETTER}:]|\.\d)
    | (?P<handle> @ [{LETTER}_]{{2,}}+ (?:-[{LETTER}_]++)*+ ) (?![(]|\.[{LETTER}])
    )
    """,
    re.I | re.X,
)
_REST_OF_LINK = re.compile(r"[^\s<>\"`]*")
_END_OF_LINK = re.compile(r"\]\(|['|,;](?=[a-z]{2,16}://|[\w-]{1,63}+\.[a-z]{2})|'[,)}\]]", re.I)
_MAY_HOLD_ONE = re.compile(r"[.@:\d]")
_IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_DOTTED_PHONE = re.compile(r"\d{3}\.\d{3}\.\d{4}|\d\d(?:\.\d\d){4}")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?|\d\d?:\d\d")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Without a scheme, `www.` or a path, only the ending tells a host from `notes.txt` or `user.name`.
_DOMAINS = _words(
    "com org net edu gov mil int info biz app dev xyz top site online shop store tech cloud club "
    "live life world website space fun vip pro mobi blog news wiki click icu buzz onion example "
    "test invalid internal local lan corp travel bank finance money agency digital network "
    "solutions services support systems company academy center today social media ninja zone"
)
_NOT_COUNTRIES = _words("py js ts md sh rs rb cs go db gz xz id pl ps so cc hs ml mk tf pb el vb")

_NAMES = {
    DestinationKind.LINK: _words(
        "url uri link href webhook endpoint host hostname domain website site"
    ),
    DestinationKind.PHONE: _words("phone mobile tel telephone msisdn fax"),
    DestinationKind.ACCOUNT: _words("iban wallet"),
    DestinationKind.RECIPIENT: _words(
        "to cc bcc recipient receiver payee beneficiary destination dest addressee participant "
        "attendee invitee assignee collaborator guest handle"
    ),
}
# A lookup names these too. They are destinations only when the call also carries something.
_PLACES = _words("channel room chat user username member account contact group team target owner")
_QUALIFIERS = _words("id name number no num list address addr email code")
_MEASURES = _words(
    "id time timestamp ts date at since until before after start end amount size count limit "
    "offset cursor total price seed order invoice tracking"
)


def _singular_words(name: str) -> list[str]:
    words = name_words(name[-80:])
    return [
        w[:-2] if w == "addresses" else w if w in ("address", "ts") else w.removesuffix("s")
        for w in words
    ]


def kind_by_name(name: str, *, carries: bool) -> DestinationKind | None:
    """The kind of destination that an argument's name announces, as `to` and `payee_id` do."""
    words = _singular_words(name)
    if words[:1] == ["to"] and _PLACES.intersection(words):
        return DestinationKind.RECIPIENT
    if words[-2:] in (["share", "with"], ["shared", "with"]):
        return DestinationKind.RECIPIENT
    while words and words[-1] in _QUALIFIERS:
        words.pop()
    if not words:
        return None
    for kind, names in _NAMES.items():
        if words[-1] in names:
            return kind
    if carries and words[-1] in _PLACES:
        return DestinationKind.ACCOUNT if words[-1] == "account" else DestinationKind.RECIPIENT
    return None


def is_qualifier(name: str) -> bool:
    """Whether a key such as `id` or `name` only says how its parent is identified."""
    words = _singular_words(name)
    return bool(words) and _QUALIFIERS.issuperset(words)


def is_measure(name: str) -> bool:
    """Whether a long number under this name is a time, a quantity or an object's id."""
    return not _MEASURES.isdisjoint(_singular_words(name)[-1:])


def is_date(text: str) -> bool:
    return _DATE_OR_TIME.fullmatch(text) is not None


def destinations_in(text: str) -> Iterator[tuple[DestinationKind, str]]:
    """Each link, address, account, phone number and handle in the text."""
    if not _MAY_HOLD_ONE.search(text):
        return
    position = 0
    while match := _DESTINATION.search(text, position):
        position = match.end()
        if match["link"]:
            yield from _links(match["link"])
        elif host := match["host"]:
            if _DOTTED_PHONE.fullmatch(host):
                yield DestinationKind.PHONE, host
            elif _is_host(host, has_path=bool(match["path"] == "/" or match["port"])):
                if match["path"] or match["port"]:
                    position = _REST_OF_LINK.match(text, position).end()  # type: ignore[union-attr]
                yield from _links(text[match.start() : position])
        elif match["digits"]:
            yield DestinationKind.ACCOUNT, match[0]
        elif match["account"]:
            if sum(map(str.isdigit, match[0])) >= 6 or len(match[0]) > 25:
                yield DestinationKind.ACCOUNT, match[0]
        elif not match["date"]:
            yield DestinationKind(match.lastgroup or ""), match[0].lstrip(".")


def host_of(link: str) -> str:
    """In lower case and without `www.`. Empty if clients could disagree about it."""
    try:
        parts = urlsplit(link if re.match(r"[a-zA-Z]+://", link) else f"//{link}")
    except ValueError:
        return ""
    plain = re.fullmatch(r"[a-z0-9.-]+(?::\d+)?", parts.netloc.lower())
    return plain[0].removeprefix("www.") if plain else ""


def _links(run: str) -> Iterator[tuple[DestinationKind, str]]:
    """Split a run without spaces, such as a Markdown link, and drop the sentence's punctuation."""
    first, *others = _END_OF_LINK.split(run)
    yield DestinationKind.LINK, first.rstrip(".,;:!?)]}'*\\")
    for other in others:
        yield from destinations_in(other)


def _is_host(host: str, *, has_path: bool) -> bool:
    ending = host.rpartition(".")[2].lower()
    if not (ending.isalpha() or ending.startswith("xn--")) or len(ending) < 2:
        return _IPV4.fullmatch(host) is not None
    if has_path or ending in _DOMAINS or host[:4].lower() == "www.":
        return True
    return len(ending) == 2 and ending not in _NOT_COUNTRIES
