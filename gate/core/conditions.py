"""Runs a rule's condition, in CEL with its strings extension."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import Any

from gate.core.call import NO_END_USER, Call
from gate.kinds.functions import FUNCTIONS

VARIABLES = frozenset({"args", "tool", "site", "context", "started_by", "end_user"})
_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR] (?P<raw>'''|\"\"\"|['"]) .*? (?P=raw)
    | [bB]? (?P<quote>'''|\"\"\"|['"]) (?:\\.|[^\\])*? (?P=quote)
    | \w+ | [=!<>]= | && | \|\| | \S""",
    re.DOTALL | re.VERBOSE,
)


def holds(source: str, call: Call) -> bool | None:
    """None if the condition failed to run, or gave something other than true or false."""
    try:
        result = value_of(source, call)
    except Exception:
        return None
    return result if isinstance(result, bool) else None


def value_of(source: str, call: Call) -> Any:
    """Raises if it fails to run."""
    variables: dict[str, Any] = {
        "tool": call.name,
        "site": call.site,
        "started_by": call.started_by,
        "end_user": NO_END_USER | call.end_user,
    }
    for variable, fields in (("args", call.args), ("context", call.context)):
        names = fields_read(source, variable)
        variables[variable] = {k: v for k, v in fields.items() if names is None or k in names}
    return evaluate(source, _for_cel(variables))


def evaluate(source: str, variables: dict[str, Any]) -> Any:
    """Raises RuntimeError, with the cause, if it fails to run."""
    result = _program(source).eval(data=variables)
    if result.type().name() == "ERROR":
        raise RuntimeError(result.value())
    return result.value()


def tokens(source: str) -> list[str]:
    """Its words, signs and string literals. The library shows no syntax tree."""
    return [found[0] for found in _TOKEN.finditer(source) if not found[0].startswith("//")]


def compiled(source: str, *, checked: bool) -> Any:
    # CEL has two spellings of this macro, and the library knows one.
    source = re.sub(_TOKEN, lambda t: "exists_one" if _is_exists_one(t) else t[0], source)
    return _environment().compile(source, disable_check=not checked)


@lru_cache(maxsize=8192)
def fields_read(source: str, variable: str) -> frozenset[str] | None:
    """None if it may read any. A value that CEL can't hold then fails only its own conditions."""
    words = [*tokens(source), "", "", ""]
    uses = [words[at + 1 : at + 4] for at, word in enumerate(words) if word == variable]
    if all(dot == "." and name.isidentifier() and after != "(" for dot, name, after in uses):
        return frozenset(name for _, name, _ in uses)
    return None


def _is_exists_one(token: re.Match[str]) -> bool:
    return token[0] == "existsOne" and token.string.startswith("(", token.end())


@lru_cache(maxsize=8192)
def _program(source: str) -> Any:
    return compiled(source, checked=False)  # The checker would refuse to compare 1 with 1.5.


@cache
def _environment() -> Any:
    from cel_expr_python import cel  # large, and most policies have no condition
    from cel_expr_python.ext import ext_optional, ext_strings

    kind = cel.Type
    fields = kind.Map(kind.STRING, kind.DYN)
    types = {"text": kind.STRING, "texts": kind.List(kind.STRING), "bool": kind.BOOL}

    def declared(name: str) -> Any:
        _, (subjects, *takes), gives, run = FUNCTIONS[name]
        forms = {f"{name}_{each}": [types[t] for t in (each, *takes)] for each in subjects.split()}
        overloads = [
            cel.Overload(key, types[gives], form, True, run) for key, form in forms.items()
        ]
        return cel.FunctionDecl(name, overloads)

    return cel.NewEnv(
        variables={
            "args": fields,
            "context": fields,
            "end_user": fields,
            "started_by": kind.STRING,
            "tool": kind.STRING,
            "site": kind.STRING,
        },
        functions=list(map(declared, FUNCTIONS)),
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
    )


def _for_cel(value: Any) -> Any:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("The library would read this text only up to its NUL.")
    if isinstance(value, dict):
        return {_for_cel(key): _for_cel(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_for_cel(each) for each in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return float(value)
    return value
