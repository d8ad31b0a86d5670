"""The parts of sed, awk and jq that can only print. Their other parts write and run programs."""

from __future__ import annotations

import re

from gate.kinds.kind import words


def _regex(end: str) -> str:
    """Without its delimiter or a backslash in brackets, where implementations disagree."""
    brackets = rf"\[\^?+\]?+(?:\[:\w+:\]|\\[tnsw]|[^][\\\n{end}])*+\]"
    return rf"(?:\\[^\nc]|{brackets}|[^[\\\n{end}])*+"


_ADDRESS = rf"(?:\d++(?:~\d++)?+|\$|/{_regex('/')}/I?+)"
_SUBSTITUTE = "|".join(
    rf"s[{end}]{_regex(end)}[{end}](?:\\[^\n]|[^\\\n{end}])*+[{end}][gpiI\d]*+" for end in "/|#,:@"
)
_SED = re.compile(
    rf"""(?:[\s;]*+ (?:{_ADDRESS} (?:\ *+,\ *+(?:{_ADDRESS}|[+~]\d++))?+)?+ \ *+ !?+ \ *+
        (?: \{{ | (?:[pdqQ=lnNPDhHgGx}}]|{_SUBSTITUTE}) \ *+ (?=[;}}\n]|\Z) ) )*+ [\s;]*+""",
    re.VERBOSE,
)

_AWK_TOKEN = re.compile(
    r"""[ \t]*+( "(?:\\[^\n]|[^"\\\n])*+" | [A-Za-z_]\w*+ | \d[\d.]*+(?![A-Za-z_])
    | && | \|\| | \+\+ | -- | [-+*/%^<>=!~?:,;$(){}\[\]\n] )""",
    re.VERBOSE | re.ASCII,
)
_AWK_REGEX = re.compile(_regex("/") + "/")
_AWK_REACHES_OUT = re.compile("system|getline|ARGV|ARGC|ENVIRON|SYMTAB|FUNCTAB|PROCINFO")
_AWK_WORDS = words(
    "if else while for do in print printf next exit delete return case length substr index split "
    "sub gsub gensub match sprintf tolower toupper int sqrt log exp"
)
_BEFORE_REGEX = {"\n", *words("( , ~ ! && || { } ;")}
_JQ_REACHES_OUT = re.compile(r"(?<![.\w])(env|import|include|modulemeta|get_search_list)\b|ENV")


def sed_prints(script: str) -> bool:
    return _SED.fullmatch(script) is not None


def jq_prints(script: str) -> bool:
    return not _JQ_REACHES_OUT.search(script)


def yq_prints(script: str) -> bool:
    """Only a path such as `.a[0].b`, since two programs have this name and one can load files."""
    return re.fullmatch(r"(?:\.\w*+|\[\d*+\])++", script) is not None


def awk_prints(script: str) -> bool:
    if _AWK_REACHES_OUT.search(script):
        return False
    script, at, last, printing = script.rstrip(), 0, ";", False
    opened: list[str] = []  # the token before each open bracket
    closed = ""
    while at < len(script):
        if not (found := _AWK_TOKEN.match(script, at)):
            return False
        token, at = found[1], found.end()
        if token == "/" and last in _BEFORE_REGEX:
            if not (regex := _AWK_REGEX.match(script, at)):
                return False
            token, at = '""', regex.end()
        elif token == "/":  # It must be a division to every awk, or it could hide a quote.
            operand = last[0].isalnum() and last not in _AWK_WORDS
            if not (operand or last == "]" or (last == ")" and closed not in _AWK_STATEMENTS)):
                return False
        elif token == "(":
            if last.isidentifier() and last not in _AWK_WORDS and found[0] == "(":
                return False
            opened.append(last)
        elif token == ")":
            if not opened:
                return False
            closed = opened.pop()
        elif token in ("print", "printf"):
            if opened:
                return False
            printing = True
        elif token in (";", "}"):
            printing = False
        elif token == ">" and printing and not opened:
            return False
        last = token
    return True


_AWK_STATEMENTS = words("if while for switch")
