"""An operator's later view of a ruling."""

from django.db import transaction

from nace_review.accounts.actor import Actor
from nace_review.accounts.roles import Role
from nace_review.audit import actions as audit
from nace_review.ledger.models import Call, Mark


@transaction.atomic
def mark_ruling(call: Call, mark: Mark | None, *, acting_user: Actor) -> None:
    """None takes a mark back. The ruling and the decision stay as they were."""
    acting_user.require("Marking a ruling", Role.OPERATOR)
    call.marked = mark or ""
    call.save(update_fields=["marked"])
    audit.record("call.marked", actor=acting_user.name, subject=str(call.id), mark=call.marked)
