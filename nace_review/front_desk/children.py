"""The runs that a front desk starts. Each is an ordinary run of its own agent."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from gate.core.ledger import Status
from gate.core.values import as_text
from gate.intents import Clause
from gate.langchain.messages import read_message
from gate.process.client.request import ClientRequest
from nace_review.agents.graph_ids import default_id, graph_id
from nace_review.agents.inputs import graph_input, require_context, takes_messages
from nace_review.agents.models import Agent
from nace_review.errors import Conflict, Forbidden, ReviewError
from nace_review.front_desk import conversation
from nace_review.front_desk.models import Child, Routing
from nace_review.ledger.masking import masker_of, thread_masker
from nace_review.ledger.masking.for_clients import review_of
from nace_review.ledger.models import Call
from nace_review.runs.leases import stop_run
from nace_review.runs.models import ACTIVE, Run, RunStatus, Thread, new_id
from nace_review.runs.wake import wake
from nace_review.streams.models import ClientRun

GAP = "\n\n"  # between the parts of a reply
_EARLIER = (
    "For context, this is what was said at the front desk before. It asks nothing of you.\n\n"
)
_WHOLE = (
    "For context, this is the whole request that reached the front desk. Its other parts are not "
    "yours, so act only on the next message.\n\n"
)


@dataclass(frozen=True)
class Turn:
    parent: Run
    text: str
    earlier: str  # the conversation before it
    own_words: bool  # whether its policy takes the text for the user's


def start(turn: Turn, clauses: Sequence[Clause]) -> None:
    """One for each intent. Call it in a transaction that holds the parent's lease."""
    parent = turn.parent
    routes = {each.name: each.agent for each in parent.agent.intents.select_related("agent")}
    names = dict.fromkeys(each.intent for each in clauses if each.intent)
    for name in names:
        words = "\n".join(each.span for each in clauses if each.intent == name)
        child = Child(routing_id=parent.id, intent=name)
        try:
            if name not in routes:
                raise Conflict("The front desk no longer has this intent.")
            agent, thread = routes[name], None
            if takes_messages(agent):
                thread = conversation.thread_for(parent, agent.id, name, names.keys() - {name})
            child.run = _start(turn, agent, thread, turn.text if len(clauses) == 1 else words)
        except ReviewError as error:
            child.refusal = str(error)
        child.save()


def _start(turn: Turn, agent: Agent, thread: str | None, words: str) -> Run:
    """It keeps the parent's starter, so that rules and access are as for a run started directly."""
    agent.require_enabled()
    parent = turn.parent
    request = ClientRequest(**parent.request or {})
    context, config = _settings(parent, request, agent)
    require_context(agent, context)
    sent = {"messages": _messages(turn, thread, words)} if takes_messages(agent) else words
    run = Run(agent=agent, input=graph_input(agent, sent), context=context)
    run.said, run.starter_id = [words] if turn.own_words else [], parent.starter_id
    run.started_by, run.end_user = parent.started_by, parent.end_user
    undone = Run.objects.filter(thread=parent.thread_id).values_list("undoes", flat=True)
    run.undoes = [key for keys in undone for key in keys or ()] or None
    run.thread_id = thread or str(new_id())
    if not thread:
        Thread.objects.create(
            id=run.thread_id, agent=agent, owner_id=parent.starter_id, temporary=True
        )
    if parent.request:
        modes = [mode for mode in request.modes if mode == "messages"]
        names = {"graph_id": graph_id(agent), "assistant_id": default_id(graph_id(agent))}
        config = config | {"metadata": config.get("metadata", {}) | names}
        run.request = asdict(ClientRequest(str(run.id), modes, config=config))
        # Its events then expire, and are purged, as any client's are.
        ClientRun.objects.create(
            id=run.id, thread_id=run.thread_id, run=run, assistant_id=agent.slug
        )
    run.save(force_insert=True)
    wake(run.id)
    return run


def _settings(parent: Run, request: ClientRequest, agent: Agent) -> tuple[Any, dict[str, Any]]:
    """A child's context and config, as the project's `auth` handlers left them for it."""
    context, config = parent.context, request.config
    if parent.end_user:
        route = (request.routes or {}).get(agent.slug, {"refusal": "Its agent is not served here."})
        if "refusal" in route:
            raise Forbidden(route["refusal"])
        context, config = route["context"], route["config"]
    if isinstance(context, dict | None) and (
        fields := (agent.context_schema or {}).get("properties")
    ):
        given = config.get("configurable", {}) | (context or {})
        context = {name: value for name, value in given.items() if name in fields} or None
    return context, config


def _messages(turn: Turn, thread: str | None, words: str) -> list[dict[str, str]]:
    """Only its own clause is the user's words, so the rest authorises nothing here."""
    notice, notes = {"role": "user", "lc_source": "front_desk"}, []
    if turn.earlier:
        spoke_last = [
            each.run and each.run.thread_id for each in conversation.last_turn(turn.parent)
        ]
        notes += [_EARLIER + turn.earlier] * (spoke_last != [thread])
    notes += [_WHOLE + turn.text] * (words != turn.text)
    clause = ({"role": "user"} if turn.own_words else notice) | {"content": words}
    return [*(notice | {"content": note} for note in notes), clause]


def gathered(routing: Routing, clauses: Sequence[Clause]) -> tuple[str, str] | None:
    """Their answers in the order of the request, and the rest of the reply. None: not yet."""
    children = list(routing.children.select_related("run__agent"))
    if any(child.run and child.run.active for child in children):
        return None
    rest = [f"No agent here takes this: “{each.span}”" for each in clauses if not each.intent]
    if not children:
        return "", GAP.join(rest) or "No agent here takes this request."
    return GAP.join(map(answer_of, children)), GAP.join(["", *rest])


def last_message(run: Run) -> Any:
    """None unless it has succeeded, and its agent is one that chats."""
    messages = run.output.get("messages") if isinstance(run.output, dict) else None
    return messages[-1] if messages and takes_messages(run.agent) else None


def answer_of(child: Child) -> str:
    if (run := child.run) is None:
        return f"The part about {child.intent} was not started. {child.refusal}"
    if run.status != RunStatus.SUCCEEDED:
        return f"{run.agent.name} did not finish the part about {child.intent}. {run.error}"
    said = read_message(last).text if (last := last_message(run)) else run.output
    return as_text(thread_masker(run.thread_id).text(said))  # no other thread knows its secrets


def reviews(run_id: UUID, told: Collection[str]) -> list[dict[str, Any]]:
    """For its client: the children's calls that are held, and those that it was `told` of."""
    own = Call.objects.detailed().filter(run__as_child__routing=run_id)
    calls = list(own.filter(Q(status=Status.PENDING) | Q(id__in=told)).order_by("id"))
    held = [call.id for call in calls if call.status == Status.PENDING]
    Routing.objects.filter(run=run_id).update(held=held)
    return [review_of(call, masker_of(call)) for call in calls]


def cancel(run_id: UUID, **signal: Any) -> None:
    if Routing.objects.filter(run=run_id, waiting=True).update(waiting=False):
        active = Run.objects.filter(as_child__routing=run_id, status__in=ACTIVE).order_by("id")
        for run in active.select_for_update(no_key=True, of=["self"]):
            stop_run(run, RunStatus.CANCELLED, error="Cancelled with its front desk's run.")


def wake_parents() -> None:
    """Queues the runs whose children have all ended, or that have news for their client.

    By polling, so other runs pay nothing.
    """
    held = Call.objects.filter(run__as_child__routing=OuterRef("pk"), status=Status.PENDING)
    same = Q(routing__held=None) | Q(routing__held=ArraySubquery(held.order_by("id").values("id")))
    busy = Child.objects.filter(routing=OuterRef("pk"), run__status__in=ACTIVE)
    paused = {"status": RunStatus.WAITING, "lease": None}
    due = Run.objects.filter(~Exists(busy) | ~same, routing__waiting=True, **paused)
    for run_id in due.values_list("id", flat=True)[:500]:
        with transaction.atomic():
            run = Run.objects.filter(id=run_id, **paused)
            if run.update(status=RunStatus.QUEUED, queued_at=Now()):
                wake(run_id)
