"""The standing approvals that a card offers."""

from __future__ import annotations

from dataclasses import replace

from gate.core.call import Call
from gate.core.interrupts import decisions_for
from gate.core.policy import Policy
from gate.evidence import Evidence
from gate.kinds import offers
from gate.kinds.kind import Offer
from gate.masking.masker import Masker
from nace_review.ledger import models, quorums
from nace_review.ledger.standing.covering import COVERABLE, UNCHECKED, alarming


def obstacle(row: models.Call, policy: Policy) -> str:
    """Why an approval of this held call can't stand for others, if it can't."""
    if not policy.spans:
        return "This agent's policy takes no standing approvals."
    if not quorums.quorum_of(row, policy).anyone:
        return "This call needs several or particular approvers, each time."
    if row.basis not in COVERABLE or row.edited_args is not None:
        return "This card is about this one call, so its approval can't stand for others."
    return ""


def choices(row: models.Call, policy: Policy, masker: Masker) -> list[Offer]:
    """For a held call that is not masked. None has a secret in it."""
    if obstacle(row, policy) or "approve" not in decisions_for(row.choices):
        return []
    call = as_held(row)
    plain = row.basis not in UNCHECKED and unwarned_evidence(row, policy, masker) is not None
    found = offers(call, policy)
    if masker.args(call.name, call.args) != call.args:
        masked = offers(replace(call, args=masker.args(call.name, call.args)), policy)
        found = [each for each in found if each in masked]
    return [each for each in found if plain or not each.when]


def as_held(row: models.Call) -> Call:
    tool = {"description": row.brief.description, "schema": row.brief.schema}
    return replace(row.for_rules(), **tool, version=row.tool_version)


def unwarned_evidence(row: models.Call, policy: Policy, masker: Masker) -> Evidence | None:
    """None if its card has a warning."""
    evidence = Evidence.from_json(row.brief.evidence)
    warned = row.warn or alarming(as_held(row), policy, evidence, row.brief.seen, masker)
    return None if warned else evidence
