"""Threads: making, finding, copying and deleting them."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

import orjson
from django.db import transaction
from django.db.models.expressions import RawSQL
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router

from nace_review import db
from nace_review.api.agent_server import (
    access,
    crons,
    finding,
    shapes,
    starting,
    states,
    streaming,
    wire,
)
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.finding import SQL
from nace_review.api.agent_server.runs import listed
from nace_review.api.agent_server.wire import takes
from nace_review.api.models import Cron
from nace_review.audit import actions as audit
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.ledger.masking import thread_masker
from nace_review.ledger.masking.for_clients import for_client
from nace_review.runs import contents
from nace_review.runs.models import Run, RunStatus, Thread
from nace_review.runs.signals import emptied
from nace_review.streams import log

router = Router(tags=["Threads"])
_STATUS = RawSQL(SQL.thread_status, [])
_ORDER = {"thread_id": "id", "state_updated_at": "updated_at"}
_STEP = re.compile(r"\[(-?\d{1,9})\]|([^.\[\]]+)")


def _show(thread: Any, *, values: bool = True) -> dict[str, Any]:
    """Of a thread that has its `status`."""
    interrupts = finding.interrupts_of(thread.id) if thread.status == "interrupted" else []
    return {
        "thread_id": thread.id,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "state_updated_at": thread.updated_at,
        "metadata": thread.metadata,
        "status": thread.status,
        "config": {},
        "context": {},
        "values": _values(thread) if values and thread.agent_id else None,
        "interrupts": {each["id"]: [each] for each in interrupts},
        "reviews": finding.reviews_of(thread.id) if thread.status == "busy" else [],
    }


def _values(thread: Thread) -> Any:
    if thread.state is not None:
        return log.last_state(thread)
    for row in db.query(SQL.last_output, [thread.id]):
        return for_client(db.instance(Run, row).output, thread_masker(thread.id))
    return None


def _read(thread_id: str) -> dict[str, Any]:
    return _show(Thread.objects.annotate(status=_STATUS).get(id=thread_id))


def _parsed(shown: Any) -> Any:
    return orjson.loads(log.dumps(shown))


@router.post("/threads", **takes(shapes.NewThread))
async def create_thread(request: HttpRequest) -> Any:
    sent = await access.body(request, shapes.NewThread)
    value = sent.model_dump(include={"thread_id", "metadata", "if_exists"})
    permit = await access.permit(request, "threads", "create", value)
    metadata = {k: v for k, v in value["metadata"].items() if v is not None or k != "graph_id"}
    if sent.supersteps and "graph_id" not in metadata:
        raise Invalid({"supersteps": "These need a graph_id."})
    made: Any = await db.offload(starting.new_thread, permit, sent.thread_id, metadata)
    if made is None:
        seen = finding.threads(permit).filter(id=sent.thread_id)
        if sent.if_exists == "raise" or not await db.offload(seen.exists):
            raise Conflict("A thread has that id already, or had it.")
    elif sent.supersteps:
        steps = [[each.model_dump() for each in step.updates] for step in sent.supersteps]
        await states.update(permit, made, steps, {})
    else:
        made.status = "idle"
        return wire.reply(_show(made))
    return wire.reply(await db.offload(_read, sent.thread_id or made.id))


def _matching(permit: Permit, sent: shapes.ThreadSearch) -> Any:
    found = finding.threads(permit).annotate(status=_STATUS)
    found = found.exclude(metadata={}) if sent.metadata else found  # as their index does
    filters = {"metadata__contains": sent.metadata, "id__in": sent.ids, "status": sent.status}
    found = found.filter(**{name: value for name, value in filters.items() if value})
    sign = "-" if sent.sort_order == "desc" else ""
    return found.order_by(sign + _ORDER.get(sent.sort_by, sent.sort_by), f"{sign}id")


def _with_values(threads: Iterable[Thread], wanted: dict[str, Any]) -> Iterator[Thread]:
    return (each for each in threads if _contains(_parsed(_values(each)), wanted))


def _contains(value: Any, part: Any) -> bool:
    """As Postgres's `@>`."""
    if isinstance(part, dict):
        pairs = part.items()
        return isinstance(value, dict) and all(
            k in value and _contains(value[k], v) for k, v in pairs
        )
    if isinstance(part, list):
        return isinstance(value, list) and all(any(_contains(v, p) for v in value) for p in part)
    return bool(value == part)


def _at(value: Any, path: str) -> Any:
    """Such as `values.messages[-1].content`."""
    try:
        for place, key in _STEP.findall(path):
            value = value[int(place) if place else key]
    except (LookupError, TypeError):
        return None
    return value


@router.post("/threads/search", **takes(shapes.ThreadSearch))
async def search_threads(request: HttpRequest) -> Any:
    sent = await access.body(request, shapes.ThreadSearch)
    permit = await access.permit(request, "threads", "search", sent.model_dump())
    wanted = [*(sent.select or ["values"]), *sent.extract.values()]
    values = any(name.startswith("values") for name in wanted)

    def show(thread: Thread) -> dict[str, Any]:
        shown = _show(thread, values=values)
        if not sent.extract:
            return wire.selected(shown, sent.select)
        whole = _parsed(shown)
        extracted = {name: _at(whole, path) for name, path in sent.extract.items()}
        return wire.selected(shown, sent.select) | {"extracted": extracted}

    def search() -> Any:
        found, end = _matching(permit, sent), sent.offset + sent.limit + 1
        if sent.values:
            found = list(islice(_with_values(found.iterator(), sent.values), end))
        found = list(found[sent.offset : end])
        return wire.page(list(map(show, found[: sent.limit])), sent.offset, len(found) > sent.limit)

    return await db.offload(search)


@router.post("/threads/count", **takes(shapes.ThreadSearch))
async def count_threads(request: HttpRequest) -> Any:
    sent = await access.body(request, shapes.ThreadSearch)
    found = _matching(await access.permit(request, "threads", "search", sent.model_dump()), sent)
    by_values = _with_values(found.iterator(), sent.values)
    count = (lambda: sum(1 for _ in by_values)) if sent.values else found.count
    return wire.reply(await db.offload(count))


@router.post("/threads/prune", **takes(shapes.Pruning))
async def prune_threads(request: HttpRequest) -> Any:
    sent, count = await access.body(request, shapes.Pruning), 0
    await access.permit(request, "threads", "search", {"ids": sent.thread_ids})
    for thread_id in sent.thread_ids:
        permit = await access.permit(request, "threads", "delete", {"thread_id": thread_id})
        try:
            await db.offload(delete, permit, thread_id)
        except NotFound:
            continue
        count += 1
    return wire.reply({"pruned_count": count})


@router.get("/threads/{thread_id}", **takes())
async def get_thread(request: HttpRequest, thread_id: str) -> Any:
    _, thread = await states.find(request, thread_id)
    return wire.reply(await db.offload(_read, thread.id))


@router.patch("/threads/{thread_id}", **takes(shapes.ThreadChange))
@states.router.patch(
    "/threads/{thread_id}/state", **takes(shapes.ThreadChange), operation_id="patch_state"
)
async def update_thread(request: HttpRequest, thread_id: str) -> Any:
    """The metadata is merged into what the thread has."""
    sent = await access.body(request, shapes.ThreadChange)
    value = {"thread_id": thread_id, "metadata": sent.metadata}
    permit = await access.permit(request, "threads", "update", value)

    def update() -> Any:
        key = finding.thread(permit, thread_id).id
        merged = RawSQL("metadata || %s::jsonb", [log.dumps(value["metadata"])])
        Thread.objects.filter(id=key).update(metadata=merged, updated_at=timezone.now())
        minimal = request.headers.get("Prefer") == "return=minimal"
        return wire.no_content() if minimal else wire.reply(_read(key))

    return await db.offload(update)


@router.delete("/threads/{thread_id}", **takes())
async def delete_thread(request: HttpRequest, thread_id: str) -> Any:
    permit = await access.permit(request, "threads", "delete", {"thread_id": thread_id})
    await db.offload(delete, permit, thread_id)
    return wire.no_content()


@transaction.atomic
def delete(permit: Permit, thread_id: str) -> None:
    """Its state, streams and crons go. What staff see of its runs stays, until retention."""
    thread = finding.thread(permit, thread_id)
    # Crons first, since one that fires locks its row and then the thread.
    for cron in Cron.objects.filter(thread_id=thread.id).order_by("id"):
        crons.delete(cron, permit.actor)
    starting.cancel_all(thread, permit.actor)
    Thread.objects.filter(id=thread.id).update(deleted_at=timezone.now(), metadata={})
    contents.delete_checkpoints([thread.id])
    log.purge([thread.id])
    emptied.send(Thread, threads=[thread.id])
    audit.record("thread.deleted", actor=permit.actor.name, subject=thread.id)


@router.post("/threads/{thread_id}/copy", **takes())
async def copy_thread(request: HttpRequest, thread_id: str) -> Any:
    _, source = await states.find(request, thread_id)
    value = {"metadata": dict(source.metadata)}
    permit = await access.permit(request, "threads", "create", value)
    return wire.reply(await db.offload(lambda: _read(_copy(permit, source, value["metadata"]))))


@transaction.atomic
def _copy(permit: Permit, source: Thread, metadata: Any) -> str:
    """The copy begins with a run that has ended, and that says what its source's runs had left."""
    runs = list(source.runs.order_by("id").only("agent", "status", "context", "undoes"))
    same = {"agent_id": source.agent_id, "copied_from": [*(source.copied_from or ()), source.id]}
    made = starting.new_thread(permit, None, metadata, state=source.state, **same)
    assert made
    if runs:
        contents.copy(source.id, made.id, "streams_part")
        finished = all(each.status == RunStatus.SUCCEEDED for each in runs)
        Run.objects.create(
            thread=made,
            agent_id=runs[-1].agent_id,
            status=RunStatus.SUCCEEDED if finished else RunStatus.CANCELLED,
            finished_at=timezone.now(),
            context=runs[-1].context,
            request={},
            undoes=[key for each in runs for key in each.undoes or ()] or None,
            starter_id=permit.actor.id,
            started_by=permit.actor.name,
        )
    return made.id


@router.get("/threads/{thread_id}/stream", **takes())
async def join_thread_stream(request: HttpRequest, thread_id: str) -> Any:
    """Every run's events, from the run that is under way or from after `Last-Event-ID`."""
    _, thread = await states.find(request, thread_id)
    known = list[Literal["run_modes", "lifecycle", "state_update"]]
    modes = wire.checked(listed(request, "stream_mode") or ["run_modes"], known)
    first, after = streaming.place_of(last := request.headers.get("Last-Event-ID", ""))
    if not last:
        first = (await db.offload(finding.current_run, thread.id))[0]
    body = streaming.of_thread(
        thread.id, first, after, modes, lambda: states.find(request, thread_id)
    )
    location = request.get_full_path().removeprefix("/langgraph")
    return wire.streaming(streaming.with_last_error(body), Location=location)
