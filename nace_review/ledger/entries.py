"""A call's row as whoever makes the call sees it, with the words that the model reads."""

from __future__ import annotations

from gate.core.ledger import CLEARED, Entry, Execution, Status
from gate.core.values import as_text, clip
from gate.core.verdict import Basis
from gate.masking.masker import Masker
from nace_review.ledger.call_history import next_key
from nace_review.ledger.models import Call

BLOCKED = "This call was blocked, so it did not run."
_CODES = {"rejected": "deny.rejected", "expired": "deny.approval_expired"}
_REFUSALS = {
    "rejected": "A reviewer rejected this call, so it did not run.",
    "expired": "Nobody approved this call before its deadline, so it did not run.",
    "cancelled": "This call was withdrawn, so it did not run.",
}


def entry_of(row: Call, earlier: Call | None, masker: Masker, *, reads: bool) -> Entry:
    """`earlier` is the call that it follows. `reads`: its tool changes nothing."""
    execution, code = Execution(row.execution), ""
    failed_unasked = execution is Execution.FAILED and row.status == Status.ALLOWED
    if reads and (failed_unasked or execution is Execution.UNKNOWN):
        execution = Execution.NOT_RUN  # reading again does no harm
    if row.status in CLEARED:
        message = _edit_note(row, earlier, masker)
    elif row.status in (Status.PENDING, Status.UNGATED):
        message = ""
    else:
        first = earlier if earlier and row.basis == Basis.REPEAT else row
        code, message = (
            _CODES.get(first.status, "deny.blocked"),
            _refusal(row, earlier) + _said(row),
        )
    if row.loss and row.status != Status.PENDING:
        message = f"{message} [{row.loss}]".strip()
    return Entry(
        id=str(row.id),
        key=row.key,
        status=Status(row.status),
        execution=execution,
        args=row.args,
        edited_args=row.edited_args,
        verdict=row.verdict,
        code=code,
        message=message,
        in_place=row.in_place,
    )


def _said(row: Call) -> str:
    told = row.status in (*CLEARED, Status.REJECTED)  # the model never reads an approval's reason
    return f" They said: {row.message}" if told and row.message else ""


def _edit_note(row: Call, earlier: Call | None, masker: Masker) -> str:
    inherited = earlier and earlier.edited_args and row.key == next_key(earlier.key)
    if row.status != Status.EDITED and not inherited:
        return ""
    ran = clip(as_text(masker.args(row.name, row.final_args)), 20_000)
    return f"[A reviewer edited this call. It ran with the arguments they chose: {ran}{_said(row)}]"


def _refusal(row: Call, earlier: Call | None) -> str:
    if row.basis == Basis.INVALID:
        return f"This call did not run. {row.reason}"
    if row.basis == Basis.UNKNOWN_OUTCOME:
        how = "failed" if earlier and earlier.execution == Execution.FAILED else "was cut off"
        return f"This call {how} before, and may have taken effect. It was not run again."
    if row.basis == Basis.REPLAY and earlier and earlier.result and earlier.name == row.name:
        gave = clip(earlier.result["text"], 2000)
        return f"This call was not run. It may repeat an earlier one, which gave: {gave}"
    return _REFUSALS.get(row.status, f"{BLOCKED} {row.reason}")
