"""Whether a statement only reads, whichever database gets it.

The dialect is not known. So the text must first split into the same words, strings and comments in
every dialect, or one database's string could be another's second statement.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from gate.kinds.kind import MayWrite
from gate.kinds.sql import vocabulary
from gate.kinds.sql.statements import MAX_LENGTH, Statement, parse, without_explain

_TOKEN = re.compile(
    r"""[ \t\n]++ | \r\n
    | --(?:[ \t][^\x00-\x08\n-\x1f\x85\u2028\u2029]*+)?+ (?=\r?\n|\Z)
    | /\*(?![!+]|[Mm]!) (?:[^*/\0]|\*(?!/)|/(?!\*))*+ \*/
    | (?P<token>
        (?<![qQ&]) (?!''') '(?:[^'\\\0]|\\[^'\0]|'')*+'
      | "[^"'\\\0]*+"(?!") | `(?:[\w .*]|-(?!-))++`
      | [^\W\d]\w*+ | \d++(?:\.\d*+)?+(?:[eE][-+]?\d++)?+(?!\w)
      | \$\d++(?![\w$]) | @> | <@ | @@(?=\s|version\b) | \#>(?=[^\n]*+\s*+\Z)
      | \[(?=(?:[\w ,:.]|-(?!-)|'[\w %.-]*+')*+\])
      | -(?!-) | /(?![/*]) | :(?!=) | [](),.;*+%<>=!|&^~?]
    )""",
    re.VERBOSE,
)
_NAME = r"""(\w+|"[\w ]+"|'[\w ]+'|`[\w ]+`)"""
_DESCRIBES = re.compile(
    rf"""(describe|desc)\ (table\ )?{_NAME}(\ \.\ {_NAME})?
    | show\ (\w+|(full\ |global\ |session\ )?(tables|columns|index|indexes|keys|databases|variables
        |processlist|(table\ )?status|create\ (table|view))
        (\ (from|in))?(\ {_NAME}(\ \.\ {_NAME})?)?(\ like\ '[\w%]+')?)""",
    re.VERBOSE,
)
_QUOTES = "'\"`"
_PRAGMA = re.compile(rf"pragma (?:\w+ \. )?(\w+)( \( {_NAME} \))?")


def check_reads(text: str) -> None:
    """Raises MayWrite, unless it is one statement that only reads."""
    if len(text) > MAX_LENGTH:
        raise MayWrite("it is too long to check")
    tokens = tokens_of(without_explain(text))
    while tokens[-1:] == [";"]:
        tokens.pop()
    if ";" in tokens:
        raise MayWrite("it has several statements")
    plain = " ".join(tokens)
    _check_names(tokens)
    if pragma := _PRAGMA.fullmatch(plain):
        alone = pragma[1] in vocabulary.PRAGMAS_ALONE and not pragma[2]
        if not (alone or pragma[1] in vocabulary.PRAGMAS_OF_A_NAME):
            raise MayWrite(f"the pragma {pragma[1][:40]} is not known only to read")
        return
    if _DESCRIBES.fullmatch(plain):
        if "." in tokens and tokens[-1].strip(_QUOTES) in vocabulary.FILE_ENDINGS:
            raise MayWrite("a table may be a file")
        return
    statements = parse(text)
    if len(statements) != 1:
        raise MayWrite("it does not parse as SQL")
    (statement,) = statements
    if statement.changes or not statement.is_query:
        raise MayWrite(f"{statement.verbs[0][:40]} is not a plain read")
    if never := vocabulary.NEVER.intersection(tokens):
        raise MayWrite(f"it has the word {min(never).upper()}")
    _check_functions(tokens, statement)
    _check_sources(tokens, statement)


def tokens_of(text: str) -> list[str]:
    """In lower case, without comments. Raises MayWrite where databases read it differently."""
    tokens, at = [], 0
    while found := _TOKEN.match(text, at):
        at = found.end()
        if token := found["token"]:
            tokens.append(token.lower())
    if at < len(text):
        raise MayWrite(f"databases differ on how to read {text[at : at + 12]!r}")
    return tokens


def _check_names(tokens: list[str]) -> None:
    """Some names act with no brackets after them, and in any quotes."""
    for at, token in enumerate(tokens):
        name = token.strip(_QUOTES)
        if token[0] == "'" and tokens[at - 1] not in ("from", "join", "in", ",", ".", "("):
            continue  # Only SQLite takes a string for a name, and only where no value fits.
        pragma = name.startswith("pragma_") and name not in vocabulary.FUNCTIONS
        if pragma or name in vocabulary.ACTING_NAMES:
            raise MayWrite(f"{name[:40]} is not known to be harmless")
        if tokens[at : at + 3] == ["next", "value", "for"]:
            raise MayWrite("it advances a sequence")


def _check_functions(tokens: list[str], statement: Statement) -> None:
    """By the text, since the parser renames the functions that it knows."""
    aliases = [node for node in statement.nodes if node.key == "tablealias"]
    # The parser makes up columns for FLATTEN. Only those in the text have a place in it.
    written = (each for each in aliases if any(name.meta for name in each.columns))
    with_columns = Counter(alias.name.lower() for alias in written)
    padded = ["", "", *tokens]
    for schema, dot, name, after in zip(padded, padded[1:], tokens, tokens[1:], strict=False):
        if after == "(" and (name[0].isalpha() or name[0] in f"_]{_QUOTES}"):
            known = name in vocabulary.FUNCTIONS or name in vocabulary.SYNTAX
            if not known or (dot == "." and schema != "pg_catalog"):
                with_columns[name] -= 1
                if with_columns[name] < 0:
                    raise MayWrite(f"the function {name[:40]} is not known to be harmless")
        elif name == ")" and after == ".":
            raise MayWrite("a field of a value may be a function")


def _may_be_file(table: Any, tokens: list[str]) -> bool:
    """DuckDB joins the parts of a name to a path. It has no backticks, which BigQuery needs."""
    parts = [part.name.lower() for part in table.parts]
    if f"`{'.'.join(parts)}`" in tokens:
        return False
    ending = len(parts) > 1 and parts[-1] in vocabulary.FILE_ENDINGS
    return ending or any(re.search(r"[./\\:*~]", part) for part in parts)


def _check_sources(tokens: list[str], statement: Statement) -> None:
    """DuckDB takes a file for a table. To Postgres, `x.f` is `f(x)` if a function gave x."""
    tables = [node for node in statement.nodes if node.key == "table" and node.name]
    if any(_may_be_file(table, tokens) for table in tables):
        raise MayWrite("a table may be a file")
    names, fields = set[str](), {*vocabulary.ROW_FIELDS, "*"}
    for source in (n for n in statement.nodes if n.key in ("table", "unnest", "lateral")):
        named = source.key == "table" and source.name
        if not (named or getattr(source.this, "key", "") == "subquery"):
            names |= {source.alias.lower()} if source.alias else vocabulary.FUNCTIONS
            own = {f"{source.alias}.{name}".lower() for name in source.alias_column_names}
            fields |= own
    for column in (node for node in statement.nodes if node.key == "column"):
        table, name = column.table.lower(), column.name.lower()
        if table in names and fields.isdisjoint((name, f"{table}.{name}")):
            raise MayWrite(f"the field {name[:40]} may be a function")
