"""What tracing a call's arguments finds."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from gate.core.messages import CONTEXT

Path = tuple[str | int, ...]


def path_text(path: Path) -> str:
    """Such as `recipients[0]` or `payee.iban`."""
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")


class Origin(StrEnum):
    USER = "user"
    SYSTEM = "system"  # the developer's prompt
    TOOL = "tool"
    INPUT = "input"  # data that the run was given
    MODEL = "model"  # found nowhere, or only in what a model wrote
    UNCHECKED = "unchecked"  # stands for the destinations past the limit


BORROWED = (Origin.TOOL, Origin.INPUT)  # from data, which an outsider may have written


class DestinationKind(StrEnum):
    """The kinds of destination."""

    LINK = "link"
    ADDRESS = "address"
    ACCOUNT = "account"
    PHONE = "phone"
    HANDLE = "handle"
    RECIPIENT = "recipient"  # any other value of an argument with a name such as `to`


@dataclass(frozen=True, slots=True)
class Passage:
    """A quotation, with escapes decoded. An ellipsis marks each cut."""

    before: str
    match: str
    after: str


@dataclass(frozen=True, slots=True)
class Finding:
    steps: Path  # keys and indexes from the arguments down to the value
    value: str  # ends in an ellipsis if it was cut
    origin: Origin
    kind: DestinationKind | None = None
    inside: bool = False  # found within a longer value, or in a key
    tool: str = ""  # or the part of the input, such as `input.mail` or `context`
    passage: Passage | None = None
    message: int | None = None  # index of the message quoted
    in_sentence: bool = False  # data holds it in running text, and not only as a field

    @property
    def path(self) -> str:
        return path_text(self.steps)

    @property
    def planted(self) -> bool:
        return self.kind is not None and self.origin in (*BORROWED, Origin.UNCHECKED)

    @property
    def source(self) -> str:
        """In words, the data that a borrowed value came from."""
        if self.origin is Origin.INPUT:
            return "the run’s context" if self.tool == CONTEXT else "the run’s input"
        return f"the output of {self.tool}" if self.tool else "a tool’s output"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Finding:
        typed: dict[str, Any] = {
            "steps": tuple(data["steps"]),
            "origin": Origin(data["origin"]),
            "kind": data["kind"] and DestinationKind(data["kind"]),
            "passage": data["passage"] and Passage(**data["passage"]),
        }
        return cls(**data | typed)


@dataclass(frozen=True, slots=True)
class Evidence:
    findings: tuple[Finding, ...] = ()
    untraced: int = 0  # values past the limit, which have no finding

    @property
    def planted(self) -> tuple[Finding, ...]:
        """The destinations that came from data, and not from the user."""
        return tuple(finding for finding in self.findings if finding.planted)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any] | None) -> Evidence:
        data = data or {}
        findings = tuple(Finding.from_json(item) for item in data.get("findings", ()))
        return cls(findings, data.get("untraced", 0))
