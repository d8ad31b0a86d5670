"""Refuses a condition that can't run, and says why in one line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from gate.core.conditions import VARIABLES, compiled, evaluate, tokens
from gate.core.values import clip
from gate.kinds.functions import FUNCTIONS

Wanted = Literal["truth", "number", "anything"]
_CLOCK = ("Date", "DayOfMonth", "DayOfWeek", "DayOfYear", "FullYear", "Month")
_CLOCK_PARTS = [f"get{part}" for part in (*_CLOCK, "Hours", "Minutes", "Seconds", "Milliseconds")]
_CONVERSIONS = ("bool", "bytes", "double", "duration", "int", "string", "timestamp", "uint")
_USAGE = {
    **{name: f"text.{name}(text)" for name in ("contains", "endsWith", "startsWith")},
    **{name: f"text.{name}()" for name in ("lowerAscii", "upperAscii", "reverse", "trim")},
    **{name: f"text.{name}(text[, start])" for name in ("indexOf", "lastIndexOf")},
    **{name: f"list.{name}(x, condition)" for name in ("all", "exists", "exists_one", "filter")},
    **{name: f"{name}(value)" for name in (*_CONVERSIONS, "dyn", "size", "type")},
    **{name: f"timestamp(text).{name}([zone])" for name in _CLOCK_PARTS},
    **{name: function.usage for name, function in FUNCTIONS.items()},
    "charAt": "text.charAt(index)",
    "format": "text.format(list)",
    "has": "has(args.name)",
    "join": "list.join([separator])",
    "map": "list.map(x, value)",
    "matches": "text.matches(pattern)",
    "quote": "strings.quote(text)",
    "replace": "text.replace(old, new[, count])",
    "split": "text.split(separator[, count])",
    "substring": "text.substring(start[, end])",
}
# What other languages call them.
_FUNCTIONS_ELSEWHERE = {
    **dict.fromkeys(("lower", "tolower", "tolowercase"), "lowerAscii"),
    **dict.fromkeys(("upper", "toupper", "touppercase"), "upperAscii"),
    **dict.fromkeys(("len", "length"), "size"),
    **dict.fromkeys(("any", "some"), "exists"),
    "includes": "contains",
    "strip": "trim",
    "float": "double",
    "str": "string",
    "every": "all",
}
_NAMES_ELSEWHERE = {
    **dict.fromkeys(("user", "starter", "run"), "started_by"),
    "True": "true",
    "False": "false",
    "None": "null",
    "arg": "args",
    "ctx": "context",
}
_SIGNS_ELSEWHERE = {"and": "&&", "or": "||", "not": "!", "=": "==", "&": "&&", "|": "||"}
# Each takes a literal that only running it shows to be wrong.
_TRIALS = {
    "matches": '"".matches({})',
    **{name: f"{name}({{}})" for name in _CONVERSIONS},
    **{name: f"timestamp(0).{name}({{}})" for name in _CLOCK_PARTS},
}
_ISSUE = re.compile(r"ERROR: <input>:(-?\d+):(-?\d+): (.*)")
_OVERLOAD = re.compile(r"found no matching overload for '(.+?)' applied to '(.*)'")
_NUMBERS = re.compile(r"\((int|uint|double), (list\()?(int|uint|double)\)?\)")
_COMPARISONS = {"_<_", "_<=_", "_>_", "_>=_", "_==_", "_!=_", "@in"}


@lru_cache(maxsize=8192)
def check_condition(source: str, wanted: Wanted = "truth") -> None:
    """Raises ValueError, with the cause."""
    if fault := next(_faults(source, tokens(source), wanted), None):
        raise ValueError(clip(" ".join(fault.split()), 300))


def _faults(source: str, words: list[str], wanted: Wanted) -> Iterator[str]:
    if re.search("[\0\ud800-\udfff]", source):
        yield "it holds a character that is not text"
    try:
        gives = compiled(source, checked=True).return_type().name()
    except RuntimeError as error:
        yield from _explain(str(error), words)
    else:
        outer = {word for word, depth in _with_depth(words) if not depth}
        sums = gives == "DYN" and "?" not in outer and outer & set("+-*/%")
        if wanted == "number" and gives not in ("INT", "UINT", "DOUBLE", "DYN"):
            yield "it must give a number, as args.amount does"
        if wanted == "truth" and (gives not in ("BOOL", "DYN") or sums):
            yield "it must give true or false; compare it with something, as in args.amount > 500"
    for function, literal in _literal_arguments(words):
        yield from _trial(_TRIALS[function].format(literal), f"{function}() can't take {literal}")
    if not VARIABLES & set(words):
        yield from _trial(source, "it always fails")


def _trial(source: str, fault: str) -> Iterator[str]:
    try:
        evaluate(source, {})
    except RuntimeError as error:
        yield f"{fault}: {_without_status(str(error))}"


def _explain(report: str, words: list[str]) -> Iterator[str]:
    issues = _ISSUE.findall(report)
    if not issues:
        yield _without_status(report.partition("\n")[0])
    unknown = [m[1] for *_, text in issues if (m := re.match("undeclared .*? '(.+?)'", text))]
    called = {word for word, after in pairwise(words) if after == "("}
    # A misspelt macro makes its variable unknown too, so functions come first.
    for name in sorted(unknown, key=lambda name: name not in called):
        yield _unknown_function(name) if name in called else _unknown_name(name)
    for line, column, text in issues:
        if not (overload := _OVERLOAD.match(text)):
            yield _syntax(text, f"line {line}, " * (line != "1") + f"column {column}", words)
            continue
        function, given = overload.groups()
        if function in _USAGE:
            yield f"{function}() can't take {given.replace('dyn', 'any')}; write {_USAGE[function]}"
        elif not (function in _COMPARISONS and _NUMBERS.fullmatch(given)):
            sign = function.replace("_", "").lstrip("@")
            yield f"{sign} can't be used on {given.replace('dyn', 'any')}"


def _unknown_function(name: str) -> str:
    if name in _USAGE:
        return f"{name}() is called in the wrong way; write {_USAGE[name]}"
    known = {each.lower(): each for each in _USAGE} | _FUNCTIONS_ELSEWHERE
    near = get_close_matches(name.lower(), known, 1, 0.7)
    return f"unknown function {name}()" + (f"; did you mean {known[near[0]]}()?" if near else "")


def _unknown_name(name: str) -> str:
    first = name.partition(".")[0]
    return f"unknown name {first!r}; did you mean {_NAMES_ELSEWHERE.get(first, f'args.{name}')}?"


def _syntax(text: str, place: str, words: list[str]) -> str:
    text = _without_status(text).removeprefix("Syntax error: ")
    if "escape sequence" in text:
        return f'a backslash at {place} starts no escape; double it, or write r"..."'
    for before, word in zip(["", *words], words, strict=False):
        if before != "." and (sign := _SIGNS_ELSEWHERE.get(word.lower())):
            return f"Syntax error at {place}: write {sign} instead of {word}"
    if "<EOF>" in text:
        return "Syntax error: it ends too early; is a value or a closing bracket missing?"
    return f"Syntax error at {place}: {text.partition(' expecting {')[0]}"


def _literal_arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each call to try whose last argument is a string literal."""
    functions: list[str] = []
    for at, word in enumerate(words):
        if word == "(":
            functions.append(words[at - 1] if at else "")
        elif word == ")" and functions:
            function, literal = functions.pop(), words[at - 1]
            if function in _TRIALS and literal[-1] in "'\"" and words[at - 2] in ("(", ","):
                yield function, literal


def _with_depth(words: list[str]) -> Iterator[tuple[str, int]]:
    depth = 0
    for word in words:
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        yield word, depth


def _without_status(text: str) -> str:
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", text)
