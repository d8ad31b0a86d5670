"""Tests of a text's start or end, on arguments whose meaning such a test does not follow."""

from __future__ import annotations

import re
from collections.abc import Iterator

_ARGUMENT = r"""args(?:\.(\w+)|\[["'](\w+)["']\])"""
_RAW_TEST = re.compile(
    rf"""{_ARGUMENT}(?:\.\w+\(\))*?\.(?:startsWith\(|endsWith\(r?["']@?[\w-]+\.[\w.-]+["']\)
    | matches\(r?["']\^
    | (?:all|exists)\((\w+),\ *\3\.(?:starts|ends)With\()""",
    re.VERBOSE,
)
_UNDERSTOOD = re.compile(r"\.(host|domain)\(")
_ADVICE = {
    "path": ("/tmp/../srv/a starts with /tmp/", '{}.inside("/tmp")'),
    "shell": ("git status && make clean starts with git status", '{}.runsOnly(["git status"])'),
    "sql": ("SELECT 1; DROP TABLE t starts with SELECT", '{}.verbs() == ["SELECT"]'),
    "http": ("https://a.com.evil.net starts with https://a.com", '{}.host() == "a.com"'),
    "message": (
        "x@evil.net, y@a.com ends with @a.com",
        '{}.addresses().all(a, a.domain() == "a.com")',
    ),
}
_NAMED = {
    "path": r"(\w+_)?(paths?|file|filename|dir|directory|folder|cwd)",
    "shell": r"commands?|cmd|script",
    "sql": r"sql|statement",
    "http": r"(\w+_)?(urls?|uri|link|endpoint)",
    "message": r"to|cc|bcc|recipients?|(\w+_)?email",
}
_SQL_START = re.compile(
    r"""\W*(\(\?i\))?(\\+s\*)?(select|with|insert|update|delete|drop)\b""", re.I
)


def raw_tests(condition: str, kinds: dict[str, str]) -> Iterator[str]:
    """`kinds` has the kind of each argument that the policy declares one for."""
    for found in _RAW_TEST.finditer(condition):
        name = found[1] or found[2]
        what = kinds.get(name, "").replace("file_", "path ").partition(" ")[0]
        what = what or next((k for k, names in _NAMED.items() if re.fullmatch(names, name)), "")
        what = what or "sql" * bool(_SQL_START.match(condition, found.end()))
        harmless = "endsWith" in found[0] and what not in ("http", "message")
        if what in _ADVICE and not harmless and not _UNDERSTOOD.search(found[0]):
            trap, better = _ADVICE[what]
            subject = f"args.{name}"
            yield f"{subject} is tested as plain text, but {trap}; write {better.format(subject)}"
