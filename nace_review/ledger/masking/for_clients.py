"""Keeps secrets, verdicts and the gate's own pauses from a client of the Agent Server protocol."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from gate.core.interrupts import APPROVAL, CHILDREN, InterruptKind
from gate.core.ledger import Status
from gate.masking.masker import Masker
from nace_review.ledger.entries import BLOCKED
from nace_review.ledger.models import Call
from nace_review.runs.models import Interrupt

REVIEW = "nace_review"  # the type of the custom event that tells of a held call
_ARGUMENTS = ("args", "arguments", "input", "partial_json")
_BLOCKED = f"deny.blocked: {BLOCKED}"


def for_client(value: Any, masker: Masker, name: str = "") -> Any:
    """Takes any JSON, and the name of its field, if it has one.

    Calls go first, so that the masker has met their secrets before it reads any text.
    """
    return masker.text(_without_private(value, masker), name)


def review_of(call: Call, masker: Masker) -> dict[str, Any]:
    """All that a client is told of a held call. `message` is what the agent reads too."""
    return {
        "type": REVIEW,
        "id": str(call.id),
        "status": str(call.status),
        "name": call.name,
        "args": masker.args(
            call.name, call.args if call.status != Status.EDITED else call.final_args
        ),
        "tool_call_id": call.tool_call_id,
        "message": masker.text(call.message) if call.status != Status.PENDING else "",
    }


def interrupts_for_client(interrupts: Iterable[Interrupt]) -> list[dict[str, Any]]:
    """A breakpoint has no entry: a client knows one by an empty list."""
    return [
        {"value": each.value, "id": each.key}
        | ({"response_schema": each.response_schema} if each.response_schema else {})
        for each in interrupts
        if each.kind != InterruptKind.BREAKPOINT
    ]


def _without_private(value: Any, masker: Masker) -> Any:
    if isinstance(value, list):
        return [_without_private(item, masker) for item in value if not _is_the_gates(item)]
    if isinstance(value, str):  # the reason for a block may quote the verdict, or a rule's note
        return _BLOCKED if value.startswith(_BLOCKED) else value
    if not isinstance(value, dict):
        return value
    kept = {
        key: _without_private(item, masker) if item else item
        for key, item in value.items()
        if key not in ("nace_verdict", "nace_run")
    }
    if kept.get("type") == APPROVAL:
        kept.pop("verdict", None)
    name = kept.get("name") or kept.get("tool_name") or kept.get("action")
    if isinstance(name, str):
        kept |= {key: _arguments(name, kept[key], masker) for key in _ARGUMENTS if kept.get(key)}
        if isinstance(data := kept.get("data"), dict) and data.get("input"):  # in `events` mode
            data["input"] = _arguments(name, data["input"], masker)
    return kept


def _arguments(tool: str, args: Any, masker: Masker) -> Any:
    if isinstance(args, str):
        with suppress(ValueError):
            real = json.loads(args)
            masked = masker.marked(tool, real)
            return args if masked == real else json.dumps(masked, ensure_ascii=False)
    return masker.marked(tool, args)


def _is_the_gates(item: Any) -> bool:
    """An interrupt that holds a call, or a front desk. The client hears of reviews instead."""
    value = item.get("value") if isinstance(item, dict) and "id" in item else None
    kind = value.get("type") if isinstance(value, dict) and "nace_gate_id" not in value else None
    return kind in (APPROVAL, CHILDREN)
