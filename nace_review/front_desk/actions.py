"""Changing what a front desk knows."""

from __future__ import annotations

from collections.abc import Sequence

from django.db import transaction

from gate.intents.training import IntentTrainer
from nace_review.accounts.actor import Actor
from nace_review.agents.actions import privileges
from nace_review.agents.models import Agent, AgentKind
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Invalid
from nace_review.front_desk.catalogues import as_record, live_catalogue
from nace_review.front_desk.models import Example, Intent, Training

NO_ROUTE = (AgentKind.OUTSIDE, AgentKind.FRONT_DESK)


def _lock(desk: Agent, actor: Actor) -> None:
    privileges.require_role(actor)
    Agent.objects.select_for_update(no_key=True).get(pk=desk.pk)


@transaction.atomic
def save_intent(intent: Intent, examples: Sequence[str], *, acting_user: Actor) -> None:
    desk = intent.desk
    _lock(desk, acting_user)
    if intent.agent.kind in NO_ROUTE:
        raise Invalid({"agent": "An outside agent or another front desk can't take an intent."})
    if desk.intents.filter(name=intent.name).exclude(pk=intent.pk).exists():
        raise Invalid({"name": "Another intent has this name."})
    if not desk.intents.filter(agent=intent.agent).exists():
        privileges.require_operator_for(["sending requests to another agent"], desk, acting_user)
    intent.save()
    _set_examples(desk, intent, examples)
    facts = {"intent": intent.name, "agent": intent.agent.slug, "examples": len(examples)}
    audit.record("intent.saved", actor=acting_user.name, subject=desk.slug, **facts)


@transaction.atomic
def set_out_of_scope(desk: Agent, examples: Sequence[str], *, acting_user: Actor) -> None:
    _lock(desk, acting_user)
    _set_examples(desk, None, examples)
    count = len(examples)
    audit.record("out_of_scope.saved", actor=acting_user.name, subject=desk.slug, examples=count)


def _set_examples(desk: Agent, intent: Intent | None, texts: Sequence[str]) -> None:
    """One that stays keeps its row, and with it the thread that it was learnt from."""
    live, new = desk.examples.filter(intent=intent, live=True), dict.fromkeys(texts)
    had = {key: " ".join(text.split()) for key, text in live.values_list("id", "text")}
    live.filter(id__in=[key for key, text in had.items() if text not in new]).delete()
    kept = set(had.values())
    rows = (Example(desk=desk, intent=intent, text=text) for text in new if text not in kept)
    Example.objects.bulk_create(rows)


@transaction.atomic
def delete_intent(intent: Intent, *, acting_user: Actor) -> None:
    _lock(intent.desk, acting_user)
    intent.delete()
    slug = intent.desk.slug
    audit.record("intent.deleted", actor=acting_user.name, subject=slug, intent=intent.name)


@transaction.atomic
def discard_answer(example: Example, *, acting_user: Actor) -> None:
    _lock(example.desk, acting_user)
    example.delete()
    audit.record("example.discarded", actor=acting_user.name, subject=example.desk.slug)


def train(desk: Agent, *, acting_user: Actor, force: bool = False) -> Training:
    """Makes the answers from the inbox live if that wins. Otherwise raises CannotTrain."""
    privileges.require_role(acting_user)
    examples = list(desk.examples.select_related("intent"))
    new = [each.pk for each in examples if not each.live]
    if not new:
        raise Conflict("There are no new answers to learn from.")
    artifact = IntentTrainer(live_catalogue(desk), force=force).train(map(as_record, examples))
    with transaction.atomic():
        _lock(desk, acting_user)
        if not desk.examples.filter(pk__in=new, live=False).update(live=True):
            raise Conflict("Someone else has just trained this front desk.")
        number, by = desk.trainings.count() + 1, acting_user.name
        audit.record("intents.trained", actor=by, subject=desk.slug, number=number, forced=force)
        figures = {name: value for name, value in artifact.items() if name != "catalogue"}
        return Training.objects.create(desk=desk, number=number, artifact=figures, author=by)
