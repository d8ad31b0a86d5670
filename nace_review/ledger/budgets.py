"""What an agent has spent of its budgets.

The function `ledger_reserve` checks and counts a call, inside the statement that starts it. Each
`Spend` has its account's running total, so two rows give the sum of any period.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from gate.core.budgets import SECONDS, Balance, Charge, beyond, charges, limit_of, meter_of
from gate.core.call import Call
from gate.core.policy import Budget, Policy
from gate.core.verdict import Basis
from gate.masking.masker import Masker
from nace_review import db
from nace_review.agents.models import INPUT, Agent
from nace_review.ledger import models
from nace_review.ledger.writes import SQL
from nace_review.runs.models import Run, RunStatus

KEPT = timedelta(seconds=max(SECONDS.values()))  # so that a period can be made longer
BATCH = 2000


def charges_of(
    budgets: Sequence[Budget], call: Call, run: Run, outer: models.Call | None = None
) -> list[Charge]:
    """`outer` is the call whose approval covers this one, and which has been counted already."""
    if not budgets:
        return []
    places = {"run": run.id, "thread": run.conversation, "agent": run.agent_id}
    own = charges(budgets, call, places)
    return beyond(own, charges(budgets, outer.for_rules(), places)) if outer else own


def balances(due: Sequence[Charge]) -> list[Balance]:
    if not due:
        return []
    rows = db.query(SQL.spent, [[c.account for c in due], [c.seconds for c in due]])
    return [Balance(charge, row["spent"]) for charge, row in zip(due, rows, strict=True)]


def without_secrets(found: list[Balance], call: Call, masker: Masker) -> list[Balance]:
    """Marks those whose amount would give a secret of the call away."""
    context = masker.args(INPUT, call.context)
    masked = replace(call, args=masker.args(call.name, call.args), context=context)
    shown = charges([each.charge.budget for each in found], masked, {})
    return [
        replace(each, secret=other.amount != each.charge.amount)
        for each, other in zip(found, shown, strict=True)
    ]


def balances_of(
    row: models.Call, policy: Policy, masker: Masker | None = None, args: Any = None
) -> list[Balance]:
    """What it would make of each budget if it started now. The row must not be masked."""
    if not policy.budgets:
        return []
    call = row.for_rules(args)
    found = balances(charges_of(policy.budgets, call, row.run))
    return without_secrets(found, call, masker) if masker and found else found


def reservation(due: Iterable[Charge], waived: Iterable[Charge] = ()) -> str | None:
    """For `ledger_reserve`. A waived charge is counted, whatever that comes to."""
    rows = [
        {
            "account": each.account,
            "amount": str(each.amount),
            "seconds": each.seconds,
            "most": None if each in waived else str(limit_of(each.budget)),
        }
        for each in due
    ]
    return json.dumps(rows) if rows else None


def waivers(due: Iterable[Charge], row: models.Call) -> list[Charge]:
    """The budgets that ask, and that the call was over when a person cleared it."""
    keys = (row.decision and row.decision.over_budget) or ()
    asking = (each for each in due if each.fault or each.budget.action == "ask")
    return [each for each in asking if each.key in keys]


def new_meters(old: Policy, new: Policy) -> list[Budget]:
    """The budgets that measure something that the old policy did not."""
    known = set(map(meter_of, old.budgets))
    return list({meter_of(b): b for b in new.budgets if meter_of(b) not in known}.values())


def count_past_calls(agent: Agent, budgets: Sequence[Budget]) -> None:
    """Before they go live, so that a new or reworded budget starts from what has been spent."""
    accounts = set()
    for budget in budgets:
        since = timezone.now() - KEPT if budget.per in SECONDS else None
        spends = (
            models.Spend(
                call_id=row.id,
                account=charge.account,
                amount=charge.amount,
                total=0,
                at=row.started_at or row.created_at,
                rolling=bool(since),
            )
            for row, charge in _started(agent, budget, since)
        )
        while batch := list(islice(spends, BATCH)):
            db.query(SQL.add_spends, [db.as_json(*batch)])
            accounts |= {each.account for each in batch}
    if accounts:
        db.query(SQL.total_spends, [list(accounts)])


def count_late_calls(agent: Agent, budgets: Sequence[Budget], since: datetime) -> None:
    """Those that started during `count_past_calls`. No more start until the transaction ends."""
    if not budgets:
        return
    db.query(SQL.stop_starting, [agent.id])
    late = [each for budget in budgets for each in _started(agent, budget, since)]
    spends = models.Spend.objects.filter(call__in={row.id for row, _ in late})
    counted = set(spends.values_list("call", "account"))
    for row, charge in late:
        if (row.id, charge.account) not in counted:
            db.query(SQL.reserve, {"id": row.id, "charges": reservation([charge], [charge])})


def forget_old_spending() -> int:
    old = models.Spend.objects.filter(rolling=True, at__lt=Now() - KEPT).order_by("at")
    oldest = old.values_list("at", flat=True)[BATCH : BATCH + 1].first()
    return (old.filter(at__lte=oldest) if oldest else old).delete()[0]


def _started(
    agent: Agent, budget: Budget, since: datetime | None
) -> Iterator[tuple[models.Call, Charge]]:
    runs = Q(run__agent=agent, run__thread__purged_at=None)
    if since:
        runs &= Q(started_at__gte=since) & (
            Q(run__finished_at=None) | Q(run__finished_at__gte=since)
        )
    elif budget.per == "run":
        runs &= ~Q(run__status=RunStatus.SUCCEEDED, run__lapsed=False)  # one that rests may go on
    calls = models.Call.objects.filter(runs, started_at__isnull=False).select_related("run")
    if not set(budget.tool) & set("*?["):
        calls = calls.filter(name=budget.tool)
    of_run = ("run__agent", "run__thread", "run__context", "run__started_by", "run__end_user")
    read = ("name", "args", "edited_args", "traits", "basis", "follows", "started_at", *of_run)
    for row in calls.only(*read, "run__outside").iterator(BATCH):
        if fnmatchcase(row.name, budget.tool):
            row.run.agent = agent
            outer = row.follows if row.basis == Basis.COVERED else None
            due = charges_of([budget], row.for_rules(), row.run, outer)
            yield from ((row, each) for each in due if each.amount)
