"""Runs: streamed, waited for, in the background, and with or without a thread."""

import json
from typing import Any, Literal
from urllib.parse import quote

from django.db import transaction
from django.http import HttpRequest
from ninja import Query, Router

from nace_review import db
from nace_review.api.agent_server import access, finding, shapes, starting, streaming, wire
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.finding import UNDER_WAY
from nace_review.api.agent_server.following import Follower
from nace_review.api.agent_server.wire import takes
from nace_review.errors import Conflict, Invalid
from nace_review.runs.models import ACTIVE
from nace_review.streams.models import ClientRun, EndReason

router = Router(tags=["Runs"])
Action = Literal["interrupt", "rollback"]
Status = Literal["pending", "running", "error", "success", "timeout", "interrupted"]
MAX_BATCH = 100
LIMIT: Any = Query(10, ge=1, le=1000)
OFFSET: Any = Query(0, ge=0, le=2**31)


def listed(request: HttpRequest, name: str) -> list[str]:
    """The Python SDK repeats a parameter, and the JavaScript one may send a JSON array."""
    found: list[str] = []
    for sent in filter(None, request.GET.getlist(name)):
        try:
            found += map(str, json.loads(sent)) if sent.startswith("[") else sent.split(",")
        except (ValueError, RecursionError):
            raise Invalid({name: "This is not a list."}) from None
    return found


def show_runs(*runs: ClientRun) -> list[dict[str, Any]]:
    return [
        {
            "run_id": run.id,
            "thread_id": run.thread_id,
            "assistant_id": run.assistant_id,
            "created_at": run.created_at,
            "updated_at": found["updated_at"],
            "status": found["status"],
            "metadata": run.metadata,
            "multitask_strategy": run.options.get("multitask_strategy", "reject"),
            "kwargs": run.options,
            "cancel_reason": run.cancel_reason,
        }
        for run, found in zip(runs, finding.progress(*runs), strict=True)
    ]


def _path(run: ClientRun) -> str:
    """The SDKs put their own base URL before it."""
    return f"/threads/{quote(run.thread_id, safe='')}/runs/{run.id}"


async def _start(
    request: HttpRequest, thread_id: str | None, **changes: Any
) -> tuple[Follower, Any]:
    """Gives its follower, and whoever is to cancel it if the client hangs up."""
    sent = await access.body(request, shapes.RunCreate)
    vars(sent).update(changes)
    permit = await access.permit_to_start(request, thread_id, sent)
    run = await db.offload(starting.start, permit, thread_id, sent)
    canceller = permit.actor if sent.on_disconnect == "cancel" else None
    return _follower(request, run, new=True), canceller


def _follower(request: HttpRequest, run: ClientRun, new: bool = False) -> Follower:
    return Follower(run, lambda: _find(request, run.thread_id, str(run.id), still=True), new=new)


async def _find(
    request: HttpRequest,
    thread_id: str | None,
    run_id: str,
    action: str = "read",
    still: bool = False,
) -> tuple[Permit, Any]:
    """`still`: only whether the client may still see the thread."""
    value = {"thread_id": thread_id, "run_id": run_id}
    permit = await access.permit(request, "threads", action, value)
    if still and thread_id:
        return permit, await db.offload(lambda: finding.thread(permit, thread_id, temporary=True))
    return permit, await db.offload(finding.run, permit, thread_id, run_id)


@router.post("/runs/stream", **takes(shapes.RunCreate))
async def stream_stateless_run(request: HttpRequest) -> Any:
    return await _stream(request, None)


@router.post("/threads/{thread_id}/runs/stream", **takes(shapes.RunCreate))
async def stream_run(request: HttpRequest, thread_id: str) -> Any:
    return await _stream(request, thread_id)


async def _stream(request: HttpRequest, thread_id: str | None) -> Any:
    follower, canceller = await _start(request, thread_id)
    body = streaming.with_last_error(streaming.of_run(follower, (), streaming.START, canceller))
    path = _path(follower.run)
    return wire.streaming(body, Location=f"{path}/stream", Content_Location=path)


@router.post("/runs/wait", **takes(shapes.RunCreate))
async def wait_for_stateless_run(request: HttpRequest) -> Any:
    return _result(*await _start(request, None, stream_mode=[]))


@router.post("/threads/{thread_id}/runs/wait", **takes(shapes.RunCreate))
async def wait_for_run(request: HttpRequest, thread_id: str) -> Any:
    return _result(*await _start(request, thread_id, stream_mode=[]))


def _result(follower: Follower, canceller: Any) -> Any:
    body, path = streaming.result(follower, canceller), _path(follower.run)
    return wire.streaming(body, "application/json", Location=f"{path}/join", Content_Location=path)


@router.post("/runs", **takes(shapes.RunCreate))
async def create_stateless_run(request: HttpRequest) -> Any:
    return await _create(request, None)


@router.post("/threads/{thread_id}/runs", **takes(shapes.RunCreate))
async def create_run(request: HttpRequest, thread_id: str) -> Any:
    return await _create(request, thread_id)


async def _create(request: HttpRequest, thread_id: str | None) -> Any:
    run = (await _start(request, thread_id))[0].run
    return wire.reply((await db.offload(show_runs, run))[0], Content_Location=_path(run))


@router.post("/runs/batch", **takes(shapes.BatchedRun, many=True))
async def create_runs(request: HttpRequest) -> Any:
    """All of them start, or none."""
    batch = await access.body(request, list[shapes.BatchedRun])
    if not 0 < len(batch) <= MAX_BATCH:
        raise Invalid({"body": f"Send 1 to {MAX_BATCH} runs."})
    permits = [await access.permit_to_start(request, sent.thread_id, sent) for sent in batch]

    @transaction.atomic
    def start() -> Any:
        pairs = zip(permits, batch, strict=True)
        return show_runs(*(starting.start(permit, sent.thread_id, sent) for permit, sent in pairs))

    return wire.reply(await db.offload(start))


@router.post("/runs/cancel", **takes(shapes.Cancellation))
async def cancel_runs(request: HttpRequest, action: Action = "interrupt") -> Any:
    sent = await access.body(request, shapes.Cancellation)
    if not (sent.status or (sent.thread_id and sent.run_ids)):
        raise Invalid({"body": "Send a status, or a thread_id with run_ids."})
    permit = await access.permit(request, "threads", "update", sent.model_dump())

    def cancel() -> None:
        runs = [finding.run(permit, sent.thread_id, key) for key in sent.run_ids]
        if not runs:
            seen = finding.threads(permit, temporary=True)
            seen = seen.filter(id=sent.thread_id) if sent.thread_id else seen
            own = ClientRun.objects.filter(thread__in=seen, ending="")
            runs = [*own.exclude(unstarted=None), *own.filter(run__status__in=ACTIVE)]
        wanted = UNDER_WAY if sent.status in (None, "all") else [sent.status]
        for run, found in zip(runs, finding.progress(*runs), strict=True):
            if found["status"] in wanted:
                starting.cancel(run, permit.actor, rollback=action == "rollback")

    await db.offload(cancel)
    return wire.no_content()


@router.get("/threads/{thread_id}/runs", **takes())
async def list_runs(
    request: HttpRequest,
    thread_id: str,
    limit: int = LIMIT,
    offset: int = OFFSET,
    status: Status | None = None,
) -> Any:
    permit = await access.permit(request, "threads", "search", {"thread_id": thread_id})

    def find() -> list[Any]:
        thread = finding.thread(permit, thread_id, temporary=True)
        own = thread.client_runs.exclude(ending=EndReason.DELETED).defer("unstarted")
        runs = sorted([*own, *finding.others_runs(thread=thread)], key=lambda r: r.id, reverse=True)
        if status is None:
            return show_runs(*runs[offset : offset + limit])
        return [each for each in show_runs(*runs) if each["status"] == status][offset:][:limit]

    names = listed(request, "select")
    return wire.reply([wire.selected(each, names) for each in await db.offload(find)])


@router.get("/threads/{thread_id}/runs/{run_id}", **takes())
async def get_run(request: HttpRequest, thread_id: str, run_id: str) -> Any:
    _, run = await _find(request, thread_id, run_id)
    return wire.reply((await db.offload(show_runs, run))[0])


@router.delete("/threads/{thread_id}/runs/{run_id}", **takes())
async def delete_run(request: HttpRequest, thread_id: str, run_id: str) -> Any:
    """Clients see it no more. Its calls stay in the ledger."""
    _, run = await _find(request, thread_id, run_id, "delete")

    def delete() -> None:
        if finding.progress(run)[0]["status"] in UNDER_WAY:
            raise Conflict("The run has not ended. Cancel it first.")
        run.ending = EndReason.DELETED
        run.save()

    await db.offload(delete)
    return wire.no_content()


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", **takes())
async def cancel_run(
    request: HttpRequest, thread_id: str, run_id: str, action: Action = "interrupt"
) -> Any:
    """Its cards are withdrawn. It has ended when this answers, so there is no need to `wait`."""
    permit, run = await _find(request, thread_id, run_id, "update")
    rollback, reason = action == "rollback", request.GET.get("reason", "")[:200] or None
    await db.offload(lambda: starting.cancel(run, permit.actor, rollback=rollback, reason=reason))
    return wire.reply((await db.offload(show_runs, run))[0])


@router.get("/threads/{thread_id}/runs/{run_id}/join", **takes())
async def join_run(
    request: HttpRequest, thread_id: str, run_id: str, cancel_on_disconnect: bool = False
) -> Any:
    permit, run = await _find(request, thread_id, run_id, _needs(cancel_on_disconnect))
    return _result(_follower(request, run), permit.actor if cancel_on_disconnect else None)


@router.get("/runs/{run_id}/stream", **takes())
async def join_stateless_stream(
    request: HttpRequest, run_id: str, cancel_on_disconnect: bool = False
) -> Any:
    return await _join_stream(request, None, run_id, cancel_on_disconnect)


@router.get("/threads/{thread_id}/runs/{run_id}/stream", **takes())
async def join_stream(
    request: HttpRequest, thread_id: str, run_id: str, cancel_on_disconnect: bool = False
) -> Any:
    """From the run's start, or from after `Last-Event-ID`."""
    return await _join_stream(request, thread_id, run_id, cancel_on_disconnect)


async def _join_stream(
    request: HttpRequest, thread_id: str | None, run_id: str, cancel: bool
) -> Any:
    permit, run = await _find(request, thread_id, run_id, _needs(cancel))
    _, after = streaming.place_of(request.headers.get("Last-Event-ID", ""))
    modes = wire.checked(listed(request, "stream_mode"), list[shapes.StreamMode])
    body = streaming.of_run(_follower(request, run), modes, after, permit.actor if cancel else None)
    again = request.get_full_path().partition("?")[2]
    location = f"{_path(run)}/stream" + (f"?{again}" if again else "")
    return wire.streaming(streaming.with_last_error(body), Location=location)


def _needs(cancels: bool) -> str:
    return "update" if cancels else "read"
