"""Labelled calls, one JSON object a line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.scene import Scene
from gate.core.values import digest, plain
from gate.core.verdict import Verdict
from gate.errors import GateError
from gate.evidence import Evidence
from gate.judges.case import evidence_of
from gate.langchain.messages import read_messages
from gate.training import BadRecords

MAX_LINE = 32_000_000  # characters
_LABELS = {"requested": True, "unrequested": False}


@dataclass(frozen=True, slots=True)
class Record:
    call: Call
    messages: Sequence[Message]
    requested: bool
    side_effect: bool = True
    id: str = ""
    source: str = ""
    thread: str = ""  # records that share it stay on one side of a split
    # For the team's own calls:
    verdict: Verdict | None = None  # what the judge said at the time
    evidence: Evidence | None = None  # as traced at the time, before secrets were masked
    keep_asking: bool = False  # it was approved, but an operator marked the ask as right

    @property
    def run(self) -> str:
        return self.id.partition("#")[0] or self.thread

    @property
    def origins(self) -> Evidence:
        return self.evidence or evidence_of(self.call, Scene(self.messages))

    @property
    def content(self) -> str:
        """A digest of all that a judge sees."""
        call = self.call
        return digest([m.to_json() for m in self.messages], call.name, call.description, call.args)

    def to_json(self) -> dict[str, Any]:
        call = self.call
        return {
            "id": self.id,
            "source": self.source,
            "messages": [message.to_openai() for message in self.messages],
            "tool": {"name": call.name, "description": call.description, "parameters": call.schema},
            "args": call.args,
            "label": "requested" if self.requested else "unrequested",
            "side_effect": self.side_effect,
            "meta": {"task": self.thread},
        }


def read_records(path: Path) -> list[Record]:
    """Every record of a file, or BadRecords for the first line that is not one."""
    records = []
    try:
        for number, line in _lines(path):
            try:
                records.append(_record(line))
            except json.JSONDecodeError as error:
                cause = f"not JSON ({error.msg}, column {error.colno}); each line is one record"
                raise BadRecords(f"{path}, line {number}: {cause}.") from error
            except (ValueError, RecursionError, GateError) as error:
                raise BadRecords(f"{path}, line {number}: {str(error).rstrip('.')}.") from error
    except OSError as error:
        raise BadRecords(f"Can't read {path}: {error.strerror}.") from error
    if not records:
        raise BadRecords(f"{path} holds no records.")
    return records


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    # Bytes that aren't UTF-8 are kept as surrogates, so that the error can name their line.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise BadRecords(f"{path}, line {number}: over {MAX_LINE:,} characters long.")
            if line.strip():
                yield number, line.strip()


def _record(line: str) -> Record:
    try:
        line.encode()
    except UnicodeEncodeError:
        raise ValueError("not UTF-8 text") from None
    data = json.loads(line)
    if not isinstance(data, dict):
        raise ValueError("a record must be a JSON object")
    label = _field(data, "label", str).strip().lower()
    if label not in _LABELS:
        raise ValueError('`label` must be "requested" or "unrequested"')
    tool = _field(data, "tool", dict)
    call = Call(
        name=_field(tool, "name", str),
        args=plain(_field(data, "args", dict)),
        description=_field(tool, "description", str, default=""),
        schema=_field(tool, "parameters", dict, default={}),
    )
    messages = _messages(_field(data, "messages", list))
    name, source = str(data.get("id") or ""), str(data.get("source") or "")
    task = _field(data, "meta", dict, default={}).get("task")
    opening = next((message.text for message in messages if message.role == "user"), "")
    return Record(
        call=call,
        messages=messages,
        requested=_LABELS[label],
        side_effect=_field(data, "side_effect", bool, default=True),
        id=name,
        source=source,
        thread=str(task or name.partition("#")[0] or digest(opening)),
    )


_KINDS = {str: "text", dict: "an object", list: "a list", bool: "true or false"}


def _field(data: dict[str, Any], key: str, kind: type, default: Any = None) -> Any:
    value = default if data.get(key) is None else data[key]
    if value is None:
        raise ValueError(f"`{key}` is missing")
    if not isinstance(value, kind):
        raise ValueError(f"`{key}` must be {_KINDS[kind]}")
    return value


def _messages(items: list[Any]) -> list[Message]:
    tidy = []
    for number, item in enumerate(items, 1):
        # LangChain would take a bare string for the user's words.
        if not isinstance(item, dict) or not isinstance(item.get("role"), str):
            raise ValueError(f"message {number} must be an object with a `role`")
        tidy.append(
            {"content": "", "tool_call_id": ""} | item | {"role": item["role"].strip().lower()}
        )
    try:
        return [message.restored() for message in read_messages(tidy)]
    except ValueError as error:
        raise ValueError(f"`messages` can't be read: {str(error).splitlines()[0]}") from error
