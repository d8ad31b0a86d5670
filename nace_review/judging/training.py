"""Trains on an agent's own decisions, and says when there are enough of them."""

from __future__ import annotations

from collections import Counter

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet

from gate.judges.evaluation.promotion import train
from gate.judges.evaluation.splitting import shortage
from gate.judges.settings import judge_name
from gate.training import CannotTrain, is_held_out
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent
from nace_review.judging import actions, labels
from nace_review.judging.models import Candidate
from nace_review.ledger.judge import configured_judge
from nace_review.ledger.models import Call

LATEST = 1000  # labelled calls, so that a page need not wait long


def why_not_yet(agent: Agent) -> str:
    """Empty if there is enough to train on."""
    writes = _calls(agent).exclude(Q(read_only=True) | Q(name__in=agent.live_policy.read_only))
    rows = writes.values_list("run__thread_id", ExpressionWrapper(labels.REQUESTED, BooleanField()))
    counts = Counter((is_held_out(agent.slug, thread), requested) for thread, requested in rows)
    return shortage(counts, needs_rejections=bool(judge_name()))


def train_on_decisions(agent: Agent, *, acting_user: Actor) -> Candidate:
    """Raises CannotTrain, which says why there is no candidate."""
    if why := why_not_yet(agent):
        raise CannotTrain(why)
    result = train(labels.records_in(agent, _calls(agent)), agent.live_policy, configured_judge())
    return actions.propose(result, agent, acting_user=acting_user)


def _calls(agent: Agent) -> QuerySet[Call]:
    """With a judge, only those that it scored: the command can wait for it to score the rest."""
    calls = labels.labelled_calls().filter(agent=agent)
    if judge := judge_name():
        calls = calls.filter(judgement__judge=judge, judgement__risk__isnull=False)
    return Call.objects.filter(id__in=calls.order_by("-id").values("id")[:LATEST])
