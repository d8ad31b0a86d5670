"""A line of shell as a flat list of commands, and the first thing in it that is not plain.

tree-sitter is made for editors, and forgives what a shell would read otherwise: it takes
`ls`, a line break and `\\rm x` for one command. So each word and each gap is checked again here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple

from gate.kinds.kind import words

MAX_LENGTH = 16_000  # Parsing some lines takes quadratic time.
UNPARSED = "it does not parse as plain shell"

_PART = re.compile(
    r"""'(?P<single>[^']*+)'
    | "(?P<double>(?:[^"\\$`] | \\[^\n] | \$(?=["?\s|)/\\]) (?!\\\n))*+)"
    | \\(?P<escaped>[^\n])
    | \$'\\(?P<control>[tn])'
    | (?P<bare>(?:[^\s'"\\$`;&|<>()] | \$(?=\?|\Z))++)""",
    re.VERBOSE,
)
# The usual way to give a commit its message. Old bash looks for the closing bracket without regard
# to the here-document, so a text with a bracket must hold nothing that is special in quotes.
_QUOTED_TEXT = re.compile(
    r'''"\$\(cat\ <<\ ?'(?P<end>\w++)'\n
    (?= [^)]*+\)"\Z | [^"$`\\]*+"\Z )
    (?P<text>(?:(?!(?P=end))[^\n]*+(?<!\\)\n)*+) (?P=end)\n[ \t]*+\)"''',
    re.VERBOSE,
)
_BRACES = re.compile(r"\{\.?\w[\w.-]*+(?:,\.?\w[\w.-]*+)++\}")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_BETWEEN_WORDS = re.compile(rb"[ \t]++(?:\\\n[ \t]*+)*+")
_BETWEEN_COMMANDS = re.compile(rb"(?:[ \t]++(?:\\\n)?+|\n)*+")
_COMMAND_ENDS = re.compile(rb"(?:[ \t]++(?:\\\n)?+)*+(?:[;&|)\n<>]|(?<=[ \t\n])(?:#|[12]>)|\Z)")
_DISCARDS = re.compile(r"(?:[12&]?>>?|<) */dev/null|[12]?>&[12]")
_GROUPS = words(
    "program list pipeline redirected_statement subshell compound_statement negated_command "
    "if_statement elif_clause else_clause"
)
_SIGNS = words("&& || | ; ( ) { } ! if then elif else fi")
_COMMANDS = words("command test_command declaration_command unset_command")
_NOT_PLAIN = {
    "&": "it starts a job in the background",
    "variable_assignment": "it sets a variable",
    "variable_assignments": "it sets a variable",
    "declaration_command": "it sets a variable",
    "function_definition": "it defines a function",
    "heredoc_redirect": "it has a here-document",
    "herestring_redirect": "it has a here-string",
    **dict.fromkeys(("for_statement", "c_style_for_statement", "while_statement"), "it has a loop"),
}


class Word(NamedTuple):
    text: str  # without its quotes
    pattern: bool = False  # the shell may put any number of file names in its place


@dataclass
class Command:
    source: str
    words: list[Word]
    before: list[str]  # the signs since the last command, such as `&&`
    inputs: list[Word] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # files that it is redirected to
    start: int = 0
    end: int = 0

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]


@dataclass
class Line:
    commands: list[Command] = field(default_factory=list)  # also those inside substitutions
    obstacle: str = ""  # why `commands` may not be all that it does
    defines: bool = False  # a function, which may take a program's name
    whole: bool = True  # False if `commands` may lack some


@lru_cache(maxsize=256)
def _parse(text: str) -> Line:
    from tree_sitter import Parser

    source = text.encode()
    return _LineReader(source).read(Parser(_language()).parse(source).root_node)


def parse(text: str) -> Line:
    if len(text) > MAX_LENGTH:
        return Line(obstacle="it is too long to check", whole=False)
    if _CONTROL.search(text):
        return Line(obstacle="it holds a control character", whole=False)
    return _parse(text)


@cache
def _language() -> Any:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class _LineReader:
    def __init__(self, source: bytes) -> None:
        self.source, self.line = source, Line()
        self.signs: list[str] = []
        self.at = 0  # everything before this is accounted for

    def read(self, root: Any) -> Line:
        if root.has_error:
            self._misread()
        stack = [root]
        while stack:
            node = stack.pop()
            if node.type in _COMMANDS:
                self._command(node)
            elif node.type == "file_redirect":
                self._redirect(node)
            elif node.type == "comment":
                if self.source[node.start_byte - 1 : node.start_byte].strip(b" \t\n;"):
                    self._misread()
                self._step(node, _BETWEEN_COMMANDS)
            elif node.type in _SIGNS:
                self._step(node, _BETWEEN_COMMANDS)
                self.signs.append(node.type)
            elif node.type not in _GROUPS:
                self.line.defines |= node.type == "function_definition"
                self._object(_NOT_PLAIN.get(node.type, UNPARSED))
            if node.type in _GROUPS or self.line.obstacle:
                stack += reversed(node.children)
        if not self.line.obstacle and self.source[self.at :].strip(b" \t\n"):
            self._misread()
        return self.line

    def _object(self, obstacle: str) -> None:
        self.line.obstacle = self.line.obstacle or obstacle

    def _misread(self) -> None:
        self._object(UNPARSED)
        self.line.whole = False

    def _step(self, node: Any, gap: re.Pattern[bytes]) -> None:
        if not (self.line.obstacle or gap.fullmatch(self.source, self.at, node.start_byte)):
            self._misread()
        self.at = node.end_byte

    def _ends(self) -> None:
        if not (self.line.obstacle or _COMMAND_ENDS.match(self.source, self.at)):
            self._misread()

    def _command(self, node: Any) -> None:
        if node.type in _NOT_PLAIN:
            self._object(_NOT_PLAIN[node.type])
        before, self.signs = self.signs or [";"], []
        command = Command(node.text.decode(), [], before, start=node.start_byte, end=node.end_byte)
        self.line.commands.append(command)
        parts = node.children[::-1]
        while parts:
            part = parts.pop()
            if part.type in ("unary_expression", "binary_expression"):
                parts += reversed(part.children)
            elif part.type in _NOT_PLAIN or part.type == "file_redirect":
                self._object(_NOT_PLAIN.get(part.type, "it starts with a redirection"))
            elif part.end_byte > part.start_byte:
                self._step(part, _BETWEEN_WORDS if command.words else _BETWEEN_COMMANDS)
                command.words.append(self._word(part.text.decode()))
        if not command.words:
            self._misread()
        self._ends()

    def _redirect(self, node: Any) -> None:
        text, targets = node.text.decode(), node.children_by_field_name("destination")
        if not self.line.commands:
            self._object("it starts with a redirection")
            self.line.commands.append(Command(text, [], [";"], start=node.start_byte))
        # The latest commands may be inside a substitution in the one that is redirected.
        command = max(self.line.commands[-20:], key=lambda each: each.end)
        between = self.source[command.end : node.start_byte]
        if node.start_byte >= command.end and not between.strip():
            command.source = self.source[command.start : node.end_byte].decode()
            command.end = node.end_byte
        self._step(node, _BETWEEN_COMMANDS)
        if _DISCARDS.fullmatch(text):
            pass
        elif ">" in self.source[node.start_byte : (targets or [node])[0].start_byte].decode():
            command.outputs.append(targets[0].text.decode())
            self._object("it redirects output to a file")
        elif len(targets) == 1 and not self.signs and re.match(r"< *[^\s&(<>]", text):
            command.inputs.append(self._word(text[1:].lstrip(" ")))
        else:
            self._object("it has an unusual redirection")
        self._ends()

    def _word(self, raw: str) -> Word:
        if quoted := _QUOTED_TEXT.fullmatch(raw):
            return Word(quoted["text"].rstrip("\n"))
        text, bare, at = "", "", 0
        while part := _PART.match(raw, at):
            at, value = part.end(), part[part.lastgroup or ""]
            if part.lastgroup == "double":
                value = re.sub(r'\\([$`"\\])', r"\1", value)
            elif part.lastgroup == "control":
                value = "\t" if value == "t" else "\n"
            text += value
            bare += value if part.lastgroup == "bare" else "'"
        if at < len(raw) or bare.startswith("#"):
            if re.search(r"\$\(|`|[<>]\(", raw):
                self._object("it has a substitution")
            elif "$" in raw:
                self._object("it uses a variable")
            else:
                self._misread()
            return Word(raw, pattern=True)
        if bare.startswith("~"):
            self._object("it names a home folder")
        if re.match(r"=[a-zA-Z]", bare):
            self._object("zsh takes a word that starts with = for a program's path")
        if re.search(r",|\.\.", _BRACES.sub("", bare).partition("{")[2]):
            self._object("it has braces that the shell expands")
        if _BRACES.search(bare):
            return Word(text, pattern=True)
        return Word(text, bare not in ("[", "[[") and any(sign in bare for sign in "*?["))
