"""Replacing the secrets in calls, interrupts and messages with a mask."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from gate.core.ledger import Status
from gate.core.values import as_text
from gate.masking.masker import MASK, Masker
from nace_review.ledger.masking.maskers import answer_name, call_maskers
from nace_review.ledger.models import Brief, Call
from nace_review.ledger.returned_edits import masked_edit, masked_return
from nace_review.runs.models import Interrupt


def conceal(calls: Sequence[Call]) -> set[Any]:
    """Masks the calls in place, and their briefs if those were fetched. Never save one afterwards.

    Returns the ids of those that may have had a secret.
    """
    maskers = call_maskers(calls)
    for call in calls:
        conceal_call(call, maskers[str(call.run_id)])
    return {call.id for call in calls if maskers[str(call.run_id)].met}


def masked_args(calls: Sequence[Call]) -> dict[Any, Any]:
    """By id. It reads only a call's run, agent, name, secret and arguments, edited or not."""
    maskers, masked = call_maskers(calls), {}
    for call in calls:
        masker = maskers[str(call.run_id)]
        masker.marked(call.name, call.edited_args)
        masked[call.id] = masker.args(call.name, call.args)
    return masked


def conceal_call(call: Call, masker: Masker) -> None:
    for args in (call.args, call.edited_args):
        masker.marked(call.name, args)
    call.returned = masked_return(call, masker)
    if brief := call._state.fields_cache.get("brief"):
        _conceal_brief(brief, call, masker)
    if call.edited_args is not None and call.status == Status.PENDING:
        call.edited_args = masked_edit(call, call.edited_args, masker)
    else:
        call.edited_args = masker.args(call.name, call.edited_args)
    call.args = masker.args(call.name, call.args)
    _conceal_text(call, masker, "reason")
    call.mask = masker.text


def conceal_interrupt(interrupt: Interrupt, masker: Masker) -> None:
    answer = {"value": interrupt.answer}
    interrupt.answer = masker.args(answer_name(interrupt.id), answer)["value"]
    interrupt.response_schema = _captions(interrupt.response_schema, masker)
    _conceal_text(interrupt, masker, "value", "error")


def masked_message(message: dict[str, Any], masker: Masker) -> dict[str, Any]:
    """Takes a `gate.core.messages.Message` as JSON."""
    made = _quoted_calls(list(message.get("tool_calls", ())), masker)
    return message | {"tool_calls": made, "text": masker.text(message["text"])}


def _conceal_text(row: Any, masker: Masker, *names: str) -> None:
    for name in vars(row).keys() & names:  # reading a deferred field would fetch it
        setattr(row, name, masker.text(getattr(row, name)))


def _conceal_brief(brief: Brief, call: Call, masker: Masker) -> None:
    """It was masked when it was written, but more may have become secret since."""

    def words() -> list[str]:
        said = (message["text"] for message in brief.conversation)
        return [brief.original_request, brief.latest_request, *said]

    before = words()
    # Calls go first, so that the masker has met their secrets before it reads any text.
    _quoted_calls(brief.conversation, masker)
    if "sent" in vars(brief):
        brief.sent = _quoted_calls(brief.sent, masker)
    brief.conversation = [masked_message(message, masker) for message in brief.conversation]
    _conceal_text(brief, masker, "original_request", "latest_request", "sent", "reasons", "notes")
    _conceal_text(brief, masker, "seen")
    if not brief.evidence:
        return
    findings = brief.evidence["findings"]
    now, then = masker.args(call.name, call.args), Masker(call.secret)
    more_patterns = not set(masker.patterns) <= set(call.secret)
    newly_marked = more_patterns and then.args(call.name, call.args) != now
    quoted = [[each["value"], _whole(each["passage"])] for each in findings]
    # A call from before the usual names were masked has its secrets among the findings.
    quotes_secret = any(_is_of_masked(each, now) for each in findings)
    if newly_marked or quotes_secret or before != words() or masker.text(quoted) != quoted:
        # A passage may have been cut in mid-secret, and a traced value may be a piece of one.
        shown = then.args(call.name, call.args)
        kept = (each for each in findings if _still_shown(each, shown, now, masker))
        brief.evidence = brief.evidence | {"findings": [each | {"passage": None} for each in kept]}


def _whole(passage: dict[str, str] | None) -> str:
    return passage["before"] + passage["match"] + passage["after"] if passage else ""


def _is_of_masked(finding: dict[str, Any], args: Any) -> bool:
    with suppress(LookupError, TypeError):
        return reduce(getitem, finding["steps"], args) == MASK != finding["value"]
    return False


def _still_shown(finding: dict[str, Any], then: Any, now: Any, masker: Masker) -> bool:
    name, value = next(iter(finding["steps"]), None), finding["value"]
    unchanged = then.get(name) == now.get(name) and not _is_of_masked(finding, now)
    return masker.text(value) == value and (unchanged or value in as_text(now.get(name)))


def _captions(schema: Any, masker: Masker) -> Any:
    """Only a schema's prose is masked: its defaults and choices are sent back as answers."""
    if isinstance(schema, list):
        return [_captions(item, masker) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: masker.text(item)
        if key in ("title", "description") and isinstance(item, str)
        else _captions(item, masker)
        for key, item in schema.items()
    }


def _quoted_calls(value: Any, masker: Masker) -> Any:
    """Masks by path wherever a call is quoted: a number or a short secret is not hunted in text."""
    if isinstance(value, list):
        return [_quoted_calls(item, masker) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("name"), str) and "args" in value:
        return value | {"args": masker.args(value["name"], value["args"])}
    if isinstance(value.get("name"), str) and isinstance(value.get("arguments"), str):
        with suppress(ValueError):  # a long one was cut, and is no longer JSON
            args = masker.args(value["name"], json.loads(value["arguments"]))
            return value | {"arguments": as_text(args)}
    return {key: _quoted_calls(item, masker) for key, item in value.items()}
