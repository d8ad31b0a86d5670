"""The calls that ran outside the gate, for the pages that warn of them."""

from __future__ import annotations

from collections import Counter, defaultdict

from django.db.models import Count

from gate.core.ledger import Status
from nace_review.accounts.actor import Actor
from nace_review.ledger.models import Call
from nace_review.reports import listing
from nace_review.reports.models import Listing
from nace_review.runs.access import RunScope


def ungated_by_agent(actor: Actor) -> dict[int, Counter[str]]:
    """How many of them each tool had, among the calls that the actor may see."""
    scope, edge = RunScope.of(actor), listing.listed_up_to()
    found: defaultdict[int, Counter[str]] = defaultdict(Counter)
    # The ledger has no index on status, so it is read only past the listings.
    listed = Listing.objects.filter(scope.q("starter"), id__lte=edge)
    unlisted = Call.objects.filter(scope.q("run__starter"), id__gt=edge)
    for calls in (listed, unlisted):
        ungated = calls.filter(status=Status.UNGATED).values_list("agent", "name")
        for agent_id, name, count in ungated.annotate(Count("id")):
            found[agent_id][name] += count
    return dict(found)
