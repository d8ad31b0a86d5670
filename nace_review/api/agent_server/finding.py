"""The assistants, threads and runs that a request may touch, and the status of each."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from django.db.models import Q

from gate.core.ledger import Status
from gate.core.text import storable
from nace_review import db
from nace_review.agents.graph_ids import default_id, graph_id
from nace_review.agents.models import Agent, AgentKind
from nace_review.api.agent_server.access import Permit
from nace_review.api.models import Assistant
from nace_review.errors import NotFound
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.masking.for_clients import for_client, interrupts_for_client, review_of
from nace_review.ledger.masking.maskers import call_maskers
from nace_review.ledger.models import Call
from nace_review.runs.models import ACTIVE, Interrupt, InterruptStatus, Run, RunStatus, Thread
from nace_review.streams.models import ClientRun, EndReason

SQL = db.statements(__file__, agent_columns=db.columns(Agent, "a"))
_ENDED = {RunStatus.SUCCEEDED: "success", RunStatus.FAILED: "error"}
UNDER_WAY = ("pending", "running")


def default_assistant(agent: Agent) -> Assistant:
    return Assistant(
        id=default_id(graph_id(agent)),
        agent=agent,
        name=graph_id(agent),
        description=agent.description or None,
        metadata={"created_by": "system"},
        created_at=agent.created_at,
        updated_at=agent.updated_at,
    )


def default_assistants() -> list[Assistant]:
    return list(map(default_assistant, Agent.objects.exclude(kind=AgentKind.OUTSIDE)))


def agent_named(name: str) -> Agent | None:
    found = [db.instance(Agent, row) for row in db.query(SQL.agents, {"name": storable(name)})]
    return next((each for each in found if name in (each.slug, graph_id(each))), None)


def assistant(permit: Permit, name: str) -> Assistant:
    """By its id, or a graph's default one by the graph's."""
    found = _assistant(permit, name)
    permit.require_served(found.agent)
    return found


def _assistant(permit: Permit, name: str) -> Assistant:
    if agent := agent_named(name):
        return default_assistant(agent)
    made = Assistant.objects.filter(permit.assistants, id=storable(name), agent__removed=False)
    found = made.select_related("agent").first()
    found = found or next((each for each in default_assistants() if each.id == name), None)
    if found is None:
        raise NotFound(f"The assistant or graph {storable(name)[:200]} was not found.")
    return found


def threads(permit: Permit, *, temporary: bool = False) -> Any:
    """With `temporary`, also those of stateless runs."""
    found = Thread.objects.filter(permit.threads, deleted_at=None)
    if permit.actor.is_operator:  # who also sees threads that nobody owns
        found = found.exclude(agent__kind=AgentKind.OUTSIDE)
    return found if temporary else found.filter(temporary=False)


def thread(permit: Permit, thread_id: str, *, temporary: bool = False) -> Thread:
    for found in threads(permit, temporary=temporary).filter(id=storable(thread_id)):
        return found
    raise NotFound("The thread was not found.")


def run(permit: Permit, thread_id: str | None, run_id: str) -> ClientRun:
    try:
        key = UUID(run_id)
    except ValueError:
        raise NotFound("The run was not found.") from None
    seen = threads(permit, temporary=True).filter(
        **{"id": storable(thread_id)} if thread_id else {}
    )
    found = ClientRun.objects.filter(id=key, thread__in=seen).first()
    found = found or next(iter(others_runs(id=key, thread__in=seen)), None)
    if found is None or found.ending == EndReason.DELETED:
        raise NotFound("The run was not found.")
    return found


def others_runs(**filters: Any) -> list[ClientRun]:
    """Those that were started from a page or through our own API, as a client would have."""
    runs = Run.objects.filter(request=None, **filters).select_related("agent")
    own = ClientRun.objects.filter(thread__in=runs.values("thread")).values("id")
    return [
        ClientRun(
            id=each.id,
            run_id=each.id,
            thread_id=each.thread_id,
            assistant_id=default_assistant(each.agent).id,
            created_at=each.created_at,
        )
        for each in runs.exclude(id__in=own).only("thread", "agent", "created_at")
    ]


def progress(*runs: ClientRun) -> list[dict[str, Any]]:
    """For each, the facts of `status_of`, read afresh."""
    ids = [[each.id for each in runs], [each.run_id for each in runs]]
    return [row | {"status": status_of(row)} for row in db.query(SQL.progress, ids)]


def status_of(row: dict[str, Any]) -> str:
    """A run whose call waits for a reviewer is still running, for all that its client can do."""
    status = row["run_status"]
    if row["ending"] or status == RunStatus.CANCELLED or row["interrupted"]:
        return "interrupted"
    if status is None or (status == RunStatus.QUEUED and not row["attempts"]):
        return "pending"
    return _ENDED.get(status, "running")


def interrupts_of(thread_id: str) -> list[dict[str, Any]]:
    """The graph's own, that wait for an answer."""
    waiting = Interrupt.objects.filter(run__thread=thread_id, status=InterruptStatus.PENDING)
    shown = interrupts_for_client(waiting.order_by("id"))
    return for_client(shown, thread_masker(thread_id)) if shown else []


def reviews_of(thread_id: str) -> list[dict[str, Any]]:
    """The calls that wait for a reviewer. A front desk's are those of its children."""
    held = Call.objects.filter(status=Status.PENDING)
    own = held.filter(run__thread=thread_id, interrupt=None)
    calls = list(
        own.union(held.filter(run__as_child__routing__run__thread=thread_id)).order_by("id")
    )
    maskers = call_maskers(calls)
    return [review_of(call, maskers[str(call.run_id)]) for call in calls]


def current_run(thread_id: str) -> tuple[int, dict[str, Any] | None]:
    """The place among its thread's of the first run that is under way, or else of the next to come.

    With it, the progress of the run before that.
    """
    runs = ClientRun.objects.filter(thread=thread_id).order_by("id")
    going = runs.filter(Q(unstarted__isnull=False) | Q(run__status__in=ACTIVE), ending="").first()
    earlier = runs.filter(id__lt=going.id) if going else runs
    last = None if going else earlier.last()
    return earlier.count(), progress(last)[0] if last else None
