"""What a front desk's earlier turns on a thread mean for the next, and forgetting them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from gate.intents import Clause
from gate.intents.clauses import refers_back
from nace_review.front_desk.models import Child, Example
from nace_review.runs import contents
from nace_review.runs.models import ACTIVE, Run, RunStatus, Thread
from nace_review.streams import log
from nace_review.streams.models import ClientRun, EndReason


def _earlier(parent: Run) -> QuerySet[Child]:
    """The latest first. A thread that heard a turn which was rolled back is given up."""
    same = Child.objects.filter(routing__run__thread=parent.thread_id, routing__run__lt=parent.id)
    same = same.exclude(run=None)
    undone = ClientRun.objects.filter(thread=parent.thread_id, ending=EndReason.DELETED)
    spoilt = same.filter(routing__in=undone.values("run")).values("run__thread")
    return same.exclude(run__thread__in=spoilt).order_by("-id")


def last_turn(parent: Run) -> list[Child]:
    """The children that answered, of the last turn that had any."""
    answered = _earlier(parent).filter(run__status=RunStatus.SUCCEEDED)
    last = answered.filter(routing__in=answered.values("routing")[:1])
    return list(last.select_related("run__agent"))[::-1]


def as_follow_up(text: str, clauses: Sequence[Clause], answers: dict[str, str]) -> list[Clause]:
    """A reply that asks for nothing new goes to the agent that it replies to.

    `answers` are the last turn's, by intent. If it could be for several, a person picks.
    """
    asked = [intent for intent, answer in answers.items() if {"?", "？"} & set(answer[-300:])]
    replies = refers_back(text) or (asked and all(each.sure for each in clauses))
    if not (answers and replies) or any(each.intent and each.sure for each in clauses):
        return list(clauses)
    first, *others = asked or answers
    whole = Clause(text, 0, len(text), first)
    return [replace(whole, sure=not others, likely=dict.fromkeys([first, *others], 0.0))]


def thread_for(parent: Run, agent_id: int, intent: str, others: Collection[str]) -> str | None:
    """One that the agent has in this conversation, if any is free. It is locked.

    Those of the `others`, the request's other intents, are left to them.
    """
    had = _earlier(parent).filter(run__agent=agent_id).values_list("run__thread", "intent")
    intents = dict(reversed(had[:100]))  # of each thread's last run
    latest = [key for key, _ in had[:100] if intents[key] not in others]
    usable = Thread.objects.filter(purged_at=None, deleted_at=None).select_for_update(no_key=True)
    for key in sorted(dict.fromkeys(latest), key=lambda key: intents[key] != intent):
        busy = Run.objects.filter(thread=key, status__in=ACTIVE)
        if usable.filter(id=key).exists() and not busy.exists():
            return str(key)
    return None


def forget(threads: Collection[str], **signal: Any) -> None:
    """What was learnt from their words goes too, and so does a deleted one's children's state."""
    Example.objects.filter(thread__in=threads).delete()
    deleted = Thread.objects.filter(id__in=threads).exclude(deleted_at=None)
    children = Child.objects.filter(routing__run__thread__in=deleted).exclude(run=None)
    if own := set(children.values_list("run__thread", flat=True)):
        Thread.objects.filter(id__in=own, deleted_at=None).update(deleted_at=timezone.now())
        contents.delete_checkpoints(own)
        log.purge(own)
