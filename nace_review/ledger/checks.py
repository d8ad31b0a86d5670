"""Checks an edit or an answer before it is accepted, and puts its masked secrets back."""

from __future__ import annotations

from copy import copy
from typing import Any

from gate.core.policy import Policy
from gate.core.values import keep_unchanged, same
from gate.masking.masker import count_masks, unmask
from gate.schemas import validation as schemas
from gate.schemas.unknown_keys import unknown_keys
from nace_review.errors import Invalid
from nace_review.ledger.budgets import balances_of
from nace_review.ledger.masking import conceal_interrupt, masker_of, thread_masker
from nace_review.ledger.models import Call
from nace_review.ledger.returned_edits import masked_edit, masked_return
from nace_review.runs.models import Interrupt
from nace_review.schemas import require_json


def checked_edit(call: Call, args: Any, policy: Policy) -> dict[str, Any]:
    if not isinstance(args, dict):
        raise Invalid({"args": "An edit needs all of the arguments, as an object."})
    schema, masker = call.brief.schema, masker_of(call)
    require_json(args, "args")
    if call.returned and (returned := masked_return(call, masker)):
        args = unmask(args, returned["args"], call.returned["args"])
    if call.edited_args is not None:
        args = unmask(args, masked_edit(call, call.edited_args, masker), call.edited_args)
    args = keep_unchanged(call.args, unmask(args, masker.args(call.name, call.args), call.args))
    for name, value in args.items():
        if count_masks(value) > count_masks(call.args.get(name)):
            # The tool would get the dots.
            fault = "This holds a masked secret. Leave the value as it was, or type all of it anew."
            raise Invalid({f"args.{name}": fault})
    # A default may break its own schema. Only what the reviewer changed is theirs to fix.
    kept = tuple(f"args.{k}." for k in args if k in call.args and same(args[k], call.args[k]))
    misfits = schemas.faults(schema, args, "args", formats=True)
    faults = {path: fault for path, fault in misfits.items() if not f"{path}.".startswith(kept)}
    if faults := faults | unknown_keys(schema, args, "args", call.args):
        raise Invalid(masker.text(faults))
    blocks = (str(each) for each in balances_of(call, policy, masker, args) if each.blocks)
    if reason := policy.blocking_rule(call.for_rules(args)) or next(blocks, None):
        raise Invalid({"args": f"These arguments are blocked. {reason}"})
    return args


def checked_answer(interrupt: Interrupt, value: Any) -> Any:
    require_json(value, "value")
    if interrupt.error:  # the refused answer is the draft, and was shown masked
        shown = copy(interrupt)
        conceal_interrupt(shown, thread_masker(interrupt.run.thread_id))
        value = unmask(value, shown.answer, interrupt.answer)
    schema = interrupt.response_schema or {}
    misfits = schemas.faults(schema, value, "value", formats=True)
    if faults := misfits | unknown_keys(schema, value, "value"):
        raise Invalid(faults)
    return value
