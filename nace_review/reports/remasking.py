"""Takes a newly marked secret out of the searchable text of older calls.

Search hides such a match from the start, but only by reading each call and dropping it.
"""

from __future__ import annotations

from uuid import UUID

from django.db import transaction

from gate.core.values import digest
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.models import Agent
from nace_review.ledger.models import Call
from nace_review.ledger.purging import remask_search_text
from nace_review.reports import listing
from nace_review.reports.filters import Filters
from nace_review.reports.ids import FIRST
from nace_review.reports.models import Progress
from nace_review.reports.search import Search

BATCH = 500


def step() -> bool:
    """Does one batch, newest calls first, and says whether there was one."""
    passes = {
        f"secrets {agent.id} {digest(sorted(secret))}": agent
        for agent in Agent.objects.select_related("policy")
        if (secret := agent.live_policy.secret)
    }
    positions = dict(Progress.objects.filter(name__in=passes).values_list("name", "position"))
    for name, agent in passes.items():
        if positions.get(name) != FIRST:
            return _advance(name, agent, positions.get(name))
    return False


@transaction.atomic
def _advance(name: str, agent: Agent, before: UUID | None) -> bool:
    from nace_review.ledger.rows import SEARCHED  # slow to import, and every command loads this

    if not listing.try_lock():
        return False
    ids = next(Search(SYSTEM, Filters(agent=agent.slug)).batches(BATCH, before), [])
    rows = Call.objects.filter(id__in=ids).exclude(search="")
    rows = rows.only("run", "agent", "name", "args", "edited_args", "secret", "search")
    secret = set(agent.live_policy.secret)
    calls = [call for call in rows if not secret <= set(call.secret)]
    listing.copy(remask_search_text(calls, SEARCHED))
    Progress(name, ids[-1] if len(ids) == BATCH else FIRST).save()
    return True
