"""Assistants: an agent's default one, and those that clients make with a config and a context."""

from contextlib import suppress
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Max
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router

from nace_review import db
from nace_review.agents.graph_ids import graph_id
from nace_review.agents.models import Agent
from nace_review.api.agent_server import access, finding, shapes, threads, wire
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.wire import takes
from nace_review.api.models import Assistant, AssistantVersion, Settings
from nace_review.errors import Conflict, Invalid, NotFound
from nace_review.runs.models import new_id
from nace_review.streams import inquiries

router = Router(tags=["Assistants"])
T = TypeVar("T", bound=shapes.AssistantChange)
_VERSIONED = ("agent", "version", "name", "description", "config", "context", "metadata")


def _show(permit: Permit, assistant: Assistant, version: Settings | None = None) -> dict[str, Any]:
    source = version or assistant
    shown = {name: getattr(source, name) for name in (*_VERSIONED[1:], "created_at")}
    shown |= {name: permit.masked(assistant, shown[name]) for name in ("config", "context")}
    names = {"assistant_id": assistant.id, "graph_id": graph_id(source.agent)}
    return names | shown | {"updated_at": assistant.updated_at}


def _agent(permit: Permit, graph_id: str) -> Agent:
    if agent := finding.agent_named(graph_id):
        permit.require_served(agent)
        return agent
    raise NotFound(f"There is no graph {graph_id[:200]}.")


def _keep_version(assistant: Assistant) -> None:
    assistant.versions.create(**{name: getattr(assistant, name) for name in _VERSIONED})


def _to_change(permit: Permit, assistant_id: str) -> Assistant:
    found = finding.assistant(permit, assistant_id)
    for locked in Assistant.objects.select_for_update().filter(id=found.id):
        return locked
    raise Conflict("This is an agent's default assistant, which stays as it is. Create another.")


async def _find(request: HttpRequest, assistant_id: str) -> tuple[Permit, Assistant]:
    permit = await access.permit(request, "assistants", "read", {"assistant_id": assistant_id})
    return permit, await db.offload(finding.assistant, permit, assistant_id)


async def _to_save(
    request: HttpRequest, action: str, shape: type[T], assistant_id: str | None = None
) -> tuple[Permit, T]:
    """With what was sent, as a handler left it."""
    sent = await access.body(request, shape)
    objects = {"config": sent.stored_config or {}, "context": sent.context or {}}
    value = {"assistant_id": assistant_id} | sent.model_dump() | objects
    permit = await access.permit(request, "assistants", action, value)
    untouched = [name for name in objects if not value.get(name) and getattr(sent, name) is None]
    return permit, wire.checked(value | dict.fromkeys(untouched), shape)


@router.post("/assistants", **takes(shapes.NewAssistant))
async def create_assistant(request: HttpRequest) -> Any:
    permit, sent = await _to_save(request, "create", shapes.NewAssistant)

    @transaction.atomic
    def create() -> Any:
        fields = {
            "agent": _agent(permit, sent.graph_id),
            **permit.owner,
            "name": sent.name or "Untitled",
            "description": sent.description,
            "config": sent.stored_config or {},
            "context": sent.context or {},
            "metadata": sent.metadata,
        }
        key = sent.assistant_id or str(new_id())
        defaults = finding.default_assistants() if sent.assistant_id else []
        if not any(key in (each.id, each.name, each.agent.slug) for each in defaults):
            assistant, made = Assistant.objects.get_or_create(fields, id=key)
            if made:
                _keep_version(assistant)
                return _show(permit, assistant)
        if sent.if_exists == "do_nothing":
            with suppress(NotFound):  # it is someone else's
                return _show(permit, finding.assistant(permit, key))
        raise Conflict("An assistant has that id already.")

    return wire.reply(await db.offload(create))


def _matching(permit: Permit, sent: shapes.AssistantSearch) -> list[dict[str, Any]]:
    made = Assistant.objects.filter(permit.assistants, agent__removed=False)
    made = made.filter(metadata__contains=sent.metadata).select_related("agent")
    defaults = (
        each
        for each in finding.default_assistants()
        if all(each.metadata.get(key, ...) == value for key, value in sent.metadata.items())
    )
    found = [
        _show(permit, each)
        for each in (*defaults, *made)
        if permit.serves(each.agent)
        and sent.graph_id in (None, graph_id(each.agent))
        and (sent.name or "").lower() in each.name.lower()
    ]
    found.sort(key=lambda each: (each[sent.sort_by], each["assistant_id"]))
    return found[::-1] if sent.sort_order == "desc" else found


@router.post("/assistants/search", **takes(shapes.AssistantSearch))
async def search_assistants(request: HttpRequest) -> Any:
    sent = await access.body(request, shapes.AssistantSearch)
    permit = await access.permit(request, "assistants", "search", sent.model_dump())
    found = (await db.offload(_matching, permit, sent))[sent.offset :]
    shown = [wire.selected(each, sent.select) for each in found[: sent.limit]]
    return wire.page(shown, sent.offset, len(found) > sent.limit)


@router.post("/assistants/count", **takes(shapes.AssistantSearch))
async def count_assistants(request: HttpRequest) -> Any:
    sent = await access.body(request, shapes.AssistantSearch)
    permit = await access.permit(request, "assistants", "search", sent.model_dump())
    return wire.reply(len(await db.offload(_matching, permit, sent)))


@router.get("/assistants/{assistant_id}", **takes())
async def get_assistant(request: HttpRequest, assistant_id: str) -> Any:
    return wire.reply(_show(*await _find(request, assistant_id)))


@router.patch("/assistants/{assistant_id}", **takes(shapes.AssistantChange))
async def update_assistant(request: HttpRequest, assistant_id: str) -> Any:
    """Makes a new version. The metadata is merged, and other fields are replaced."""
    permit, sent = await _to_save(request, "update", shapes.AssistantChange, assistant_id)

    @transaction.atomic
    def update() -> Any:
        assistant = _to_change(permit, assistant_id)
        changes = sent.model_dump(include={"name", "description", "context"}, exclude_none=True)
        vars(assistant).update(changes, **{"config": sent.stored_config} if sent.config else {})
        assistant.agent = _agent(permit, sent.graph_id) if sent.graph_id else assistant.agent
        assistant.metadata |= sent.metadata
        assistant.version = assistant.versions.aggregate(last=Max("version"))["last"] + 1
        assistant.updated_at = timezone.now()
        assistant.save()
        _keep_version(assistant)
        return _show(permit, assistant)

    return wire.reply(await db.offload(update))


@router.delete("/assistants/{assistant_id}", **takes())
async def delete_assistant(
    request: HttpRequest, assistant_id: str, delete_threads: bool = False
) -> Any:
    permit = await access.permit(request, "assistants", "delete", {"assistant_id": assistant_id})
    for_threads = await access.permit(request, "threads", "delete", {}) if delete_threads else None

    @transaction.atomic
    def delete() -> None:
        assistant = _to_change(permit, assistant_id)
        if for_threads:
            own = finding.threads(for_threads).filter(metadata__assistant_id=assistant.id)
            for thread_id in own.values_list("id", flat=True):
                threads.delete(for_threads, thread_id)
        assistant.delete()

    await db.offload(delete)
    return wire.no_content()


@router.post("/assistants/{assistant_id}/versions", **takes(shapes.VersionSearch))
async def list_versions(request: HttpRequest, assistant_id: str) -> Any:
    permit, assistant = await _find(request, assistant_id)
    sent = wire.read(request, shapes.VersionSearch)
    versions = AssistantVersion.objects.filter(assistant=assistant.id).select_related("agent")
    versions = versions.filter(metadata__contains=sent.metadata).order_by("-version")
    found: list[Any] = [assistant][sent.offset :]
    if not assistant._state.adding:
        found = await db.offload(list, versions[sent.offset : sent.offset + sent.limit])
    return wire.reply([_show(permit, assistant, each) for each in found])


@router.post("/assistants/{assistant_id}/latest", **takes(shapes.Version))
async def set_latest_version(request: HttpRequest, assistant_id: str) -> Any:
    sent = await access.body(request, shapes.Version)
    value = {"assistant_id": assistant_id, "version": sent.version, "metadata": {}}
    permit = await access.permit(request, "assistants", "update", value)

    @transaction.atomic
    def set_latest() -> Any:
        assistant = _to_change(permit, assistant_id)
        if not (version := assistant.versions.filter(version=sent.version).first()):
            raise NotFound("The assistant has no such version.")
        for name in _VERSIONED:
            setattr(assistant, name, getattr(version, name))
        assistant.updated_at = timezone.now()
        assistant.save()
        return _show(permit, assistant)

    return wire.reply(await db.offload(set_latest))


async def _ask(permit: Permit, assistant: Assistant, name: str, **args: Any) -> Any:
    args |= permit.run_fields
    return await inquiries.ask(assistant.agent_id, name, context=assistant.context or None, **args)


@router.get("/assistants/{assistant_id}/graph", **takes())
async def get_graph(request: HttpRequest, assistant_id: str, xray: str = "false") -> Any:
    permit, assistant = await _find(request, assistant_id)
    depth = {"true": True, "false": False}.get(xray.lower())
    if depth is None and not (xray.isascii() and xray.isdecimal() and len(xray) < 4):
        raise Invalid({"xray": "Send true, false, or how many levels of subgraphs to draw."})
    return wire.reply(
        await _ask(permit, assistant, "drawing", xray=int(xray) if depth is None else depth)
    )


@router.get("/assistants/{assistant_id}/schemas", **takes())
async def get_schemas(request: HttpRequest, assistant_id: str) -> Any:
    permit, assistant = await _find(request, assistant_id)
    graph = {"graph_id": graph_id(assistant.agent)}
    return wire.reply(graph | await _ask(permit, assistant, "schemas"))


@router.get("/assistants/{assistant_id}/subgraphs", **takes())
async def get_subgraphs(request: HttpRequest, assistant_id: str, recurse: bool = False) -> Any:
    return await get_subgraph(request, assistant_id, request.GET.get("namespace", ""), recurse)


@router.get("/assistants/{assistant_id}/subgraphs/{namespace}", **takes())
async def get_subgraph(
    request: HttpRequest, assistant_id: str, namespace: str, recurse: bool = False
) -> Any:
    permit, assistant = await _find(request, assistant_id)
    found = await _ask(permit, assistant, "subgraphs", namespace=namespace or None, recurse=recurse)
    graph = {"graph_id": graph_id(assistant.agent)}
    return wire.reply({name: graph | schemas for name, schemas in found.items()})
