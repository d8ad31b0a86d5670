"""An edit that was refused, or that needs more approvals, as reviewers may see it."""

from __future__ import annotations

from typing import Any

from gate.core.values import same
from gate.masking.masker import Masker
from nace_review.ledger.models import Call


def masked_return(call: Call, masker: Masker) -> dict[str, Any] | None:
    """`call.returned` without its secrets. The call itself must not be masked yet."""
    if not (returned := call.returned):
        return None
    return {
        "by": returned["by"],
        "args": masked_edit(call, returned["args"], masker),
        "message": masker.text(returned["message"]),
        "faults": {path: masker.text(fault) for path, fault in returned["faults"].items()},
    }


def masked_edit(call: Call, edit: dict[str, Any], masker: Masker) -> Any:
    """The call itself must not be masked yet."""
    masked = (masker.args(call.name, each) for each in (call.args, edit))
    return _told_apart(call.args, edit, *masked)


def _told_apart(before: Any, after: Any, masked_before: Any, masked_after: Any) -> Any:
    """A secret that the edit replaced must not look like the old one, which may be sent back."""
    parts = (before, after, masked_before, masked_after)
    if all(isinstance(part, dict) for part in parts):
        shared = before.keys() & after.keys() & masked_before.keys() & masked_after.keys()
        inner = {key: _told_apart(*(part[key] for part in parts)) for key in shared}
        return masked_after | inner
    if all(isinstance(part, list) for part in parts):
        return [*map(_told_apart, *parts), *masked_after[len(before) :]]
    hidden_change = same(masked_before, masked_after) and not same(before, after)
    return f"{masked_after} (edited)" if hidden_change else masked_after
