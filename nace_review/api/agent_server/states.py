"""A thread's state and history, which its agent's process reads and writes."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Router

from nace_review import db
from nace_review.api.agent_server import access, finding, shapes, starting, wire
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.runs import listed
from nace_review.api.agent_server.wire import takes
from nace_review.errors import NotFound
from nace_review.runs import events
from nace_review.runs.models import Run, RunStatus, Thread
from nace_review.streams import inquiries

router = Router(tags=["State"])
LIMIT: Any = Query(10, ge=1, le=1000)


async def find(request: HttpRequest, thread_id: str, action: str = "read") -> tuple[Permit, Thread]:
    permit = await access.permit(request, "threads", action, {"thread_id": thread_id})
    return permit, await db.offload(finding.thread, permit, thread_id)


async def state_of(permit: Permit, thread: Thread, sent: shapes.StateQuery) -> dict[str, Any]:
    found: dict[str, Any] = {"created_at": None}
    if thread.agent_id:
        asked = {"checkpoint": sent.where, "subgraphs": sent.subgraphs, **permit.run_fields}
        found = await inquiries.ask(thread.agent_id, "state", thread_id=thread.id, **asked)
    if not found["created_at"]:
        if "checkpoint_id" in sent.where:
            raise NotFound("The thread has no such checkpoint.")
        nowhere = {"thread_id": thread.id, "checkpoint_ns": "", "checkpoint_id": None}
        found = {"values": {}, "next": [], "tasks": [], "interrupts": [], "metadata": {}}
        found |= {"checkpoint": nowhere, "parent_checkpoint": None, "created_at": None}
    asks = found["next"] and not sent.where
    found["reviews"] = await db.offload(finding.reviews_of, thread.id) if asks else []
    return wire.selected(found, sent.select)


async def history_of(
    permit: Permit, thread: Thread, sent: shapes.HistoryQuery
) -> list[dict[str, Any]]:
    if not thread.agent_id:
        return []
    asked = sent.model_dump(include={"limit", "before", "metadata"}) | {"checkpoint": sent.where}
    asked |= permit.run_fields
    found = await inquiries.ask(thread.agent_id, "history", thread_id=thread.id, **asked)
    return [wire.selected(each, sent.select) for each in found]


async def update(permit: Permit, thread: Thread, supersteps: list[Any], where: Any) -> Any:
    """Gives the new checkpoint."""
    key = (await db.offload(starting.update_state, permit, thread, supersteps, where)).id

    async def look() -> tuple[Run, float]:
        run = await db.offload(lambda: Run.objects.only("status", "output", "error").get(id=key))
        return run, events.REREAD if run.active else 0

    run = await events.poll(
        key, look, lambda event: event["type"] == "run", inquiries.ANSWER_SECONDS
    )
    if run.active:
        raise inquiries.Unanswered("No worker has made the update yet. It stays queued.")
    if run.status != RunStatus.SUCCEEDED or not run.output:
        raise inquiries.Failed(run.error)
    return run.output["checkpoint"]


@router.get("/threads/{thread_id}/state", **takes())
async def get_state(request: HttpRequest, thread_id: str, subgraphs: bool = False) -> Any:
    """`reviews` has the calls that wait for a reviewer."""
    return await _get_state(request, thread_id, None, subgraphs)


@router.post("/threads/{thread_id}/state", **takes(shapes.StateUpdate))
async def update_state(request: HttpRequest, thread_id: str) -> Any:
    permit, thread = await find(request, thread_id, "update")
    sent = wire.read(request, shapes.StateUpdate)
    change = sent.model_dump(include={"values", "command", "as_node"})
    made = await update(permit, thread, [[change]], sent.where)
    return wire.reply({"checkpoint": made, "configurable": made, **made})


@router.post("/threads/{thread_id}/state/checkpoint", **takes(shapes.StateQuery))
async def get_state_at(request: HttpRequest, thread_id: str) -> Any:
    permit, thread = await find(request, thread_id)
    return wire.reply(await state_of(permit, thread, wire.read(request, shapes.StateQuery)))


@router.get("/threads/{thread_id}/state/{checkpoint_id}", **takes())
async def get_state_by_id(
    request: HttpRequest, thread_id: str, checkpoint_id: str, subgraphs: bool = False
) -> Any:
    return await _get_state(request, thread_id, checkpoint_id, subgraphs)


async def _get_state(request: HttpRequest, thread_id: str, key: str | None, subgraphs: bool) -> Any:
    permit, thread = await find(request, thread_id)
    asked: Any = {"checkpoint_id": key, "subgraphs": subgraphs, "select": listed(request, "select")}
    asked["checkpoint"] = {"checkpoint_ns": request.GET.get("checkpoint_ns")}
    return wire.reply(await state_of(permit, thread, wire.checked(asked, shapes.StateQuery)))


@router.post("/threads/{thread_id}/history", **takes(shapes.HistoryQuery))
async def search_history(request: HttpRequest, thread_id: str) -> Any:
    permit, thread = await find(request, thread_id)
    return wire.reply(await history_of(permit, thread, wire.read(request, shapes.HistoryQuery)))


@router.get("/threads/{thread_id}/history", **takes())
async def get_history(
    request: HttpRequest, thread_id: str, limit: int = LIMIT, before: str | None = None
) -> Any:
    permit, thread = await find(request, thread_id)
    asked = wire.checked({"limit": limit, "before": before}, shapes.HistoryQuery)
    return wire.reply(await history_of(permit, thread, asked))
