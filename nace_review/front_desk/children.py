"""The runs that a front desk starts. Each is an ordinary run of its own agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from gate.core.values import as_text
from gate.intents import Clause
from gate.langchain.messages import read_message
from nace_review.agents.inputs import graph_input, require_context, takes_messages
from nace_review.agents.models import Agent
from nace_review.errors import Conflict, ReviewError
from nace_review.front_desk.models import Child, Routing
from nace_review.ledger.masking import thread_masker
from nace_review.runs.leases import stop_run
from nace_review.runs.models import ACTIVE, Run, RunStatus, Thread, new_id
from nace_review.runs.wake import wake

_WHOLE = (
    "For context, this is the whole request that reached the front desk. Its other parts are not "
    "yours, so act only on the next message.\n\n"
)


def start(parent: Run, clauses: Sequence[Clause], whole: str, *, own_words: bool) -> None:
    """One for each intent. Call it in a transaction that holds the parent's lease."""
    routes = {each.name: each.agent for each in parent.agent.intents.select_related("agent")}
    for name in dict.fromkeys(each.intent for each in clauses if each.intent):
        words = "\n".join(each.span for each in clauses if each.intent == name)
        child = Child(routing_id=parent.id, intent=name)
        try:
            if name not in routes:
                raise Conflict("The front desk no longer has this intent.")
            only = len(clauses) == 1
            child.run = _start(parent, routes[name], whole if only else words, whole, own_words)
        except ReviewError as error:
            child.refusal = str(error)
        child.save()


def _start(parent: Run, agent: Agent, words: str, whole: str, own_words: bool) -> Run:
    """It keeps the parent's starter, so that rules and access are as for a run started directly."""
    if not agent.enabled or agent.removed:
        raise Conflict(f"The agent {agent.slug} is disabled.")
    sent: Any = words
    if takes_messages(agent):
        # Only its own clause is the user's words, so the other clauses authorise nothing here.
        notice = {"role": "user", "lc_source": "front_desk"}
        clause = ({"role": "user"} if own_words else notice) | {"content": words}
        sent = {"messages": [*([notice | {"content": _WHOLE + whole}] * (words != whole)), clause]}
    context = parent.context
    if isinstance(context, dict) and (fields := (agent.context_schema or {}).get("properties")):
        context = {name: value for name, value in context.items() if name in fields}
    require_context(agent, context)
    run = Run(agent=agent, input=graph_input(agent, sent), context=context)
    run.said, run.starter_id = [words] if own_words else [], parent.starter_id
    run.started_by, run.end_user = parent.started_by, parent.end_user
    run.thread = Thread.objects.create(id=str(new_id()), agent=agent, owner_id=parent.starter_id)
    run.save(force_insert=True)
    wake(run.id)
    return run


def gathered(routing: Routing, clauses: Sequence[Clause]) -> str | None:
    """Their answers in the order of the request, or None if one is still to come."""
    children = list(routing.children.select_related("run__agent"))
    if any(child.run and child.run.active for child in children):
        return None
    parts = list(map(_answer, children))
    parts += [f"No agent here takes this: “{each.span}”" for each in clauses if not each.intent]
    return "\n\n".join(parts) or "No agent here takes this request."


def _answer(child: Child) -> str:
    if (run := child.run) is None:
        return f"The part about {child.intent} was not started. {child.refusal}"
    if run.status != RunStatus.SUCCEEDED:
        return f"{run.agent.name} did not finish the part about {child.intent}. {run.error}"
    messages = run.output.get("messages") if isinstance(run.output, dict) else None
    if messages and takes_messages(run.agent):
        return read_message(messages[-1]).text
    return as_text(thread_masker(run.thread_id).text(run.output))


def cancel(run_id: UUID, **signal: Any) -> None:
    if Routing.objects.filter(run=run_id, waiting=True).update(waiting=False):
        active = Run.objects.filter(as_child__routing=run_id, status__in=ACTIVE).order_by("id")
        for run in active.select_for_update(no_key=True, of=["self"]):
            stop_run(run, RunStatus.CANCELLED, error="Cancelled with its front desk's run.")


def wake_parents(**signal: Any) -> None:
    """Queues the runs whose children have all ended. By polling, so other runs pay nothing."""
    busy = Child.objects.filter(routing=OuterRef("pk"), run__status__in=ACTIVE)
    paused = {"status": RunStatus.WAITING, "lease": None}
    due = Run.objects.filter(~Exists(busy), routing__waiting=True, **paused)
    for run_id in due.values_list("id", flat=True)[:500]:
        with transaction.atomic():
            run = Run.objects.filter(id=run_id, **paused)
            if run.update(status=RunStatus.QUEUED, queued_at=Now()):
                wake(run_id)
