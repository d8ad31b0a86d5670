"""Recognises credentials that nobody marked: by the usual names, and by well-known formats.

An attacker may write any of this text, so what is found stops short of whatever could be a
command or an address. Every pattern reads its text in linear time.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

Span = tuple[int, int]

# Every secret name holds one of these. Postgres reads this pattern too.
WORDS = "pass(?:word|wd|phrase|code)?|pwd|secret|token|key|authorization|cookie|credential|cv[vc]"
_NAME = re.compile(
    "(?:pass(?:word|wd|phrase|code)(?:confirm(?:ation)?|hash|[0-9])?|pwd|secret|authorization"
    "|(?:db|sql|redis|smtp|mail|ftp|ssh|admin|root|user)pass|^(?:card)?cv[vc]"
    "|cookie|credential|(?:secret|access|auth|api|refresh|session|bearer|bot)token"
    "|(?:api|secret|private|access|signing|encryption|master|auth|account|subscription|license"
    "|ssh|app|service|servicerole)key|secretkeybase|secret(?:value|string))s?$"
)
# A bare `token` may also be a place in a list, a coin or a piece of a word.
_TOKEN = re.compile("token$")
_OTHER_TOKEN = re.compile(
    "(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|delta|max"
    "|idempotency|client|request|from|to|input|output|buy|sell|stop|start|end|eos|pad)token$"
)
_COIN = re.compile("[A-Za-z]{1,5}|[A-Z]{1,10}|0x[0-9a-fA-F]{40}")

_BREAK = r"(?:\s|\\{1,2}[nr])"
_FORMATS = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"sk_(?:live|test)_\w{10,}|rk_(?:live|test)_\w{10,}|whsec_[\w+/=]{20,}",  # Stripe, webhooks
    r"AKIA[A-Z0-9]{16}\b|ASIA[A-Z0-9]{16}\b",  # AWS
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"xox[abeoprs]-[\w-]{10,}|xapp-[\w-]{10,}",  # Slack
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"nr[ta]_[\w-]{20,}|nace_sk_[\w-]{8,}",
    r"hf_[A-Za-z0-9]{30,}|gsk_\w{30,}|xai-\w{30,}|pplx-\w{30,}|tvly-[\w-]{20,}|lsv2_\w{20,}",
    r"npm_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|SG\.[\w-]{16,32}\.[\w-]{30,}",
    r"shpat_\w{30,}|dop_v1_\w{30,}|lin_api_\w{30,}|ntn_\w{30,}",
    r"eyJ(?:(?!eyJ)[\w-]){8,}+\.[\w-]{8,}+\.[\w-]*",  # JWT
    # Only lines of base64 count, so that nothing else can be hidden between the two markers.
    rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_BREAK}*+(?:[A-Za-z0-9+/=]{{16,}}+|(?:Proc-Type|DEK-Info): [\w,-]++))++"
    rf"(?:(?:{_BREAK}*+[A-Za-z0-9+/=]++){{0,2}}{_BREAK}*+-----END [A-Z ]{{0,40}}-----)?",
    r"sig=(?P<signature>[\w%+/=-]{20,})",  # a signed link
    r"hooks\.slack\.com/services/(?P<slack>[\w/]{20,})",
    r"://[^\s:/?#\\'\"]{0,200}+:(?P<url>[^\s/?#\\'\"`;|(){}<>]{1,200})@",
)
_KEY = re.compile("|".join(_FORMATS), re.ASCII)
_EDGE = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?=[:-])")

# Programs that take a password after a flag which does not say so.
_FLAGS = {
    "curl": r"(?:-[A-Za-z]{0,5}[uU] ?|--(?:proxy-)?user )\\?[\"']?[\w.@+-]{0,100}+:",
    "mysql|mariadb|mysqldump|mysqladmin": r"-p\\?[\"']?",
    "sshpass|mongosh|mongodump|docker login": r"-p ?\\?[\"']?",
    "redis-cli": r"-a \\?[\"']?",
}
_PROGRAMS = "|".join(_FLAGS)
_SAME_COMMAND = r"(?:[^\n;|&]|&(?!&)|(?<=\\)\n)"
_PROGRAM = re.compile(f"(?:{_PROGRAMS}) ")
_PASSWORD_FLAG = re.compile(
    "|".join(f"(?:{names})(?= ){_SAME_COMMAND}{{0,200}}? {flag}" for names, flag in _FLAGS.items())
)
_NO_PASSWORD = re.compile(r"[/~.-]|\d+:\d")  # a path, another flag or a pair of ports

# These two read text in lower case.
_HINT = re.compile(f"{WORDS}|bearer|{_PROGRAMS}")
_LEAD = re.compile(
    rf"(?:{WORDS}|bearer)s?(?P<closed>\\?[\"'])?"
    r"(?P<link> {0,2}[:=] {0,2}| is:? | )(?P<quote>\\?[\"'`])?(?P<scheme>(?:bearer|basic|token) )?"
)
_BARE = re.compile(r"[\w!#%*+./=?@^~-](?:[\w!#%*+./:=?@^~-]|\$(?![({]))*+", re.ASCII)
_QUOTED = re.compile(r"(?:[^\"'`\\;|\n$]|\$(?![({])){3,200}+(?=\\?[\"'`])")
_ADDRESS = re.compile(
    r"^[/~.$]|://|@[\w-]+\.[A-Za-z]|^[\w.-]+\.[a-z]{2,}(?:[:/]|$)|^[\d.:+-]+$"
    r"|^0x[0-9a-fA-F]{40}$|^[A-Z]{2}\d{2}[A-Z0-9]{11,30}$"
)
_BREAKS_A_VALUE = re.compile(r"[\s;|`]|\$[({]")
_UNFINISHED = re.compile(
    rf"(?:(?:api|private|access|{WORDS}|bearer)s?[\\\"']{{0,2}}[ :=]{{1,5}}(?:is:? )?"
    rf"(?:[\\\"']{{1,2}}[^\"'\n]{{0,200}}|basic )?){{1,3}}$"
    rf"|(?:{_PROGRAMS})(?= ){_SAME_COMMAND}{{0,320}}\Z|docker \Z"
)
_PRINTABLE = "".join(map(chr, range(33, 127)))
LONGEST_PHRASE = 200
LONGEST_PEM = 10_000


def is_named_secret(name: str, value: Any) -> bool:
    """Whether a string or a number under this name is a credential."""
    kind = _kind_of(name[-40:])
    if not kind or value == "" or isinstance(value, bool) or not isinstance(value, str | int):
        return False
    if kind == "token":
        return isinstance(value, str) and not _COIN.fullmatch(value)
    return not (name.lower() == "pwd" and str(value).startswith("/"))


def is_secret_name(name: str) -> bool:
    return bool(_kind_of(name[-40:]))


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> str:
    letters = re.sub("[^a-z0-9]", "", name.lower())
    if _NAME.search(letters):
        return "secret"
    return "token" if _TOKEN.search(letters) and not _OTHER_TOKEN.search(letters) else ""


def is_opaque(value: str) -> bool:
    """Whether it means nothing to a reader: it is no word, phrase, number, path or address."""
    if len(value) < 6 or _BREAKS_A_VALUE.search(value) or _ADDRESS.search(value[:300]):
        return False
    return len(value) >= 14 or not value.isalpha()


def find_credentials(text: str, phrases: Container[str] = ()) -> list[Span]:
    """Where the text holds one. `phrases` count only straight after a word such as "password"."""
    return [*_keys(text), *_named_values(text, phrases), *_after_flags(text)]


def may_hold_credentials(text: str) -> bool:
    """A quick test of JSON text, which is never wrong when it says no."""
    return bool(_KEY.search(text) or _HINT.search(text.lower()))


def unfinished_from(text: str) -> int:
    """Of text still being written: where an end starts that more text could make a credential."""
    cut = len(text.rstrip(_PRINTABLE))
    start = max(cut - 2 * LONGEST_PHRASE, 0)
    if lead := _UNFINISHED.search(_lower(text[start:cut])):
        cut = len(text[: start + lead.start()].rstrip(_PRINTABLE))
    begin = text.rfind("-----BEGIN", max(len(text) - LONGEST_PEM, 0))
    if begin >= 0 and not re.search(r"-----END [A-Z ]{0,40}-----", text[begin:cut]):
        return min(begin, cut)
    return cut


def _keys(text: str) -> Iterator[Span]:
    for found in _KEY.finditer(text):
        if _EDGE.match(text, found.start()):
            yield found.span(found.lastgroup or 0)


def _after_flags(text: str) -> Iterator[Span]:
    """As in `curl -u ana:…` and `mysql -p…`."""
    end = 0
    while program := _PROGRAM.search(text, end):
        flag, end = _PASSWORD_FLAG.match(text, program.start()), program.end()
        if not flag or _NO_PASSWORD.match(text, flag.end()):
            continue
        if value := _BARE.match(text, flag.end()):
            end = value.end()
            yield value.span()


def _named_values(text: str, phrases: Container[str]) -> Iterator[Span]:
    """As in `password=…`, `"api_key": "…"`, `Bearer …` and "my password is …"."""
    lower, end = _lower(text), 0
    while lead := _LEAD.search(lower, end):
        start = end = lead.end()
        if length := _length_of_value(text, lower, lead, phrases):
            end += length
            yield start, end


def _length_of_value(text: str, lower: str, lead: re.Match[str], phrases: Container[str]) -> int:
    start, named_to = lead.end(), lead.start("closed" if lead["closed"] else "link")
    words = lower[max(named_to - 30, 0) : named_to]
    bearer = bool(lead["scheme"]) or words.endswith("bearer")
    if not (bearer or is_secret_name(words)):
        return 0
    if phrases:
        for length in range(min(LONGEST_PHRASE, len(text) - start), 2, -1):
            if text[start : start + length] in phrases:
                return length
    assigned = lead["link"].strip() in (":", "=")
    if lead["quote"] and not bearer and (quoted := _QUOTED.match(text, start)):
        # Without a quoted name, the quote may be closing a string, and code may follow it.
        whole = (lead["closed"] and assigned) or " " not in quoted[0]
        if whole and quoted[0][0] not in "${<•" and is_named_secret(words, quoted[0]):
            return len(quoted[0])
    if not (bare := _BARE.match(text, start, start + LONGEST_PHRASE)):
        return 0
    value = bare[0].rstrip(".:?")
    if text[bare.end() : bare.end() + 1] in ("(", "[") or not (value.isdigit() or is_opaque(value)):
        return 0  # code, or a word of a sentence
    if value.isdigit():
        return len(value) if assigned and len(value) > 3 and is_named_secret(words, 0) else 0
    shell = lead["link"] == "=" and text[lead.start() : named_to].isupper()
    random = re.search(r"\d", value) or (value.isalpha() and (assigned or bearer))
    if not (random or shell or lead["scheme"]):
        return 0
    # Only a value that is taken is read to its end, so no text is read again and again.
    return len((_BARE.match(text, start) or bare)[0].rstrip(".:?"))


def _lower(text: str) -> str:
    """With each character in its place, which `str.lower` does not promise."""
    return text.encode("ascii", "replace").lower().decode()
