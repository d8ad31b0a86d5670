"""The newer protocol: commands to a thread, and one stream of events for all of its runs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from ninja import Router

from nace_review import db
from nace_review.api.agent_server import (
    access,
    channels,
    finding,
    shapes,
    starting,
    states,
    streaming,
    wire,
)
from nace_review.api.agent_server.wire import takes
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.runs import events
from nace_review.runs.models import Thread
from nace_review.streams.models import ClientRun

router = Router(tags=["Commands and events"])
MODES = ["values", "updates", "messages-tuple", "tools", "custom", "tasks", "checkpoints"]
JUST_ENDED = timedelta(seconds=10)
COMMAND_LAG = 0.25  # seconds by which a command may trail the subscription that is meant for it
Params = dict[str, Any]


async def _start(request: HttpRequest, thread_id: str, params: Params) -> dict[str, Any]:
    how = {"stream_mode": [*MODES, "lifecycle"], "stream_subgraphs": True}
    sent = wire.checked({**params, **how, "if_not_exists": "create"}, shapes.RunCreate)
    if fork := sent.config.configurable.get("checkpoint_id"):
        sent.checkpoint = wire.checked({"checkpoint_id": fork}, shapes.Checkpoint)
    permit = await access.permit_to_start(request, thread_id, sent)

    def start() -> dict[str, Any]:
        run = starting.start(permit, thread_id, sent)
        place = ClientRun.objects.filter(thread=thread_id, id__lt=run.id).count()
        meta = {"meta": {"applied_through_seq": place << channels.RUN_BITS}} if run.run_id else {}
        return {"result": {"run_id": str(run.id), "thread_id": thread_id}, **meta}

    return await db.offload(start)


async def _go_on(request: HttpRequest, thread_id: str, params: Params) -> dict[str, Any]:
    """With the assistant that the thread last had."""
    _, thread = await states.find(request, thread_id)
    last = thread.metadata.get("assistant_id")
    last = last or await db.offload(lambda: thread.agent and thread.agent.slug)
    if not last:
        raise Conflict("The thread has had no run yet.")
    return await _start(request, thread_id, {"assistant_id": last, **params})


async def _respond(request: HttpRequest, thread_id: str, params: Params) -> dict[str, Any]:
    answers = wire.checked(params.get("responses") or [params], list[shapes.Response])
    resume = {each.interrupt_id: each.response for each in answers}
    if not all(map(starting.is_interrupt_id, resume)):
        raise Invalid({"interrupt_id": "This is not the id of an interrupt."})
    command = {"resume": resume, "update": params.get("update"), "goto": params.get("goto")}
    rest = {name: params.get(name) for name in ("config", "metadata")}
    return await _go_on(request, thread_id, {"command": command, **rest})


def _place(params: Params) -> dict[str, Any]:
    return {"checkpoint_ns": "|".join(wire.checked(params.get("namespace") or [], list[str]))}


async def _get_state(request: HttpRequest, thread_id: str, params: Params) -> dict[str, Any]:
    permit, thread = await states.find(request, thread_id)
    keys = wire.checked(params.get("keys") or [], list[str])
    asked = wire.checked({"checkpoint": _place(params)}, shapes.StateQuery)
    state = await states.state_of(permit, thread, asked)
    picked = wire.selected(state, [f"values.{key}" for key in keys]).get("values", {})
    return {
        "result": {"values": picked, "checkpoint": {"id": state["checkpoint"]["checkpoint_id"]}}
    }


async def _list(request: HttpRequest, thread_id: str, params: Params) -> dict[str, Any]:
    permit, thread = await states.find(request, thread_id)
    asked = wire.checked({**params, "checkpoint": _place(params)}, shapes.HistoryQuery)
    asked.select = []
    found = [
        {"id": each["checkpoint_id"], "timestamp": each["created_at"], "metadata": each["metadata"]}
        | {"step": each["metadata"].get("step")}
        for each in await states.history_of(permit, thread, asked)
    ]
    return {"result": {"checkpoints": found}}


COMMANDS: dict[str, Callable[[HttpRequest, str, Params], Awaitable[dict[str, Any]]]] = {
    "run.start": _start,
    "input.respond": _respond,
    "state.get": _get_state,
    "state.listCheckpoints": _list,
    "state.fork": _go_on,
}


@router.post("/threads/{thread_id}/commands", **takes(shapes.ProtocolCommand))
async def send_command(request: HttpRequest, thread_id: str) -> Any:
    """A command that can't be carried out is answered with an `error`, and the status 200."""
    sent = await access.body(request, shapes.ProtocolCommand)
    try:
        if sent.method in COMMANDS:
            done = await COMMANDS[sent.method](request, thread_id, sent.params)
            return wire.reply({"type": "success", "id": sent.id, **done})
        await states.find(request, thread_id)
        error, why = "not_supported", f"This server has only the commands {', '.join(COMMANDS)}."
    except (Invalid, Conflict) as refusal:
        await access.permit(request, "threads", "read", {"thread_id": thread_id})
        lost = isinstance(refusal, Conflict) and sent.method == "input.respond"
        error, why = "no_such_interrupt" if lost else "invalid_argument", str(refusal)
    return wire.reply({"type": "error", "id": sent.id, "error": error, "message": why})


@router.post("/threads/{thread_id}/stream/events", **takes(shapes.Subscription))
async def subscribe(request: HttpRequest, thread_id: str) -> Any:
    """From after `since`, or else from the current run. The thread may be yet to be made."""
    wanted = await access.body(request, shapes.Subscription)

    async def check() -> None:
        try:
            await states.find(request, thread_id)
        except NotFound:
            if await db.offload(Thread.objects.filter(id=thread_id).exists):
                raise

    await access.permit(request, "threads", "read", {"thread_id": thread_id})
    wire.checked({"thread_id": thread_id}, shapes.NewThread)
    await check()
    first = await _first(thread_id) if wanted.since is None else wanted.since >> channels.RUN_BITS
    return wire.streaming(
        streaming.with_last_error(channels.of_thread(thread_id, first, wanted, check))
    )


async def _first(thread_id: str) -> int:
    """The SDKs subscribe and send a command at about the same time, and either may come first."""
    started = asyncio.Event()
    async with events.listening(lambda _: started.set(), starting.thread_topic(thread_id)):
        place, last = await db.offload(finding.current_run, thread_id)
        if last and timezone.now() - last["updated_at"] < JUST_ENDED:
            with suppress(TimeoutError):
                await asyncio.wait_for(started.wait(), COMMAND_LAG)
            return place - (not started.is_set())
    return place
