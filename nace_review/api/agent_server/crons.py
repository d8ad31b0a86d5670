"""Crons: runs on a schedule, on one thread or each on a new one."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router
from pydantic import AfterValidator, Field

from nace_review import db
from nace_review.accounts.actor import Actor
from nace_review.api.agent_server import access, finding, schedules, shapes, starting, wire
from nace_review.api.agent_server.access import Permit
from nace_review.api.agent_server.wire import takes
from nace_review.api.models import Cron
from nace_review.audit import actions as audit
from nace_review.errors import NotFound
from nace_review.runs.models import new_id

router = Router(tags=["Crons"])
Moment = Annotated[
    datetime,
    AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC)),
    Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC)),
    AfterValidator(lambda time: time.astimezone(UTC)),  # Postgres takes no offset of 16 hours
]
_TIMING = {"schedule", "timezone", "end_time", "enabled"}
_SHOWN = (*_TIMING, "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date")


class CronChange(shapes.Body, extra="allow"):
    """Any other field is one of its runs'."""

    schedule: shapes.Text = Field("", max_length=1000)
    timezone: shapes.Text | None = Field(None, max_length=100)
    end_time: Moment | None = None
    enabled: bool = True
    metadata: shapes.Object = {}
    on_run_completed: Literal["delete", "keep"] = "delete"


class NewCron(CronChange):
    assistant_id: shapes.Text
    schedule: shapes.Text = Field(max_length=1000)


class CronSearch(shapes.SortedPage):
    assistant_id: shapes.Text | None = None
    thread_id: shapes.Text | None = None
    enabled: bool | None = None
    sort_by: Literal[
        "cron_id",
        "assistant_id",
        "thread_id",
        "created_at",
        "updated_at",
        "next_run_date",
        "end_time",
    ] = "created_at"


def _show(permit: Permit, cron: Cron) -> dict[str, Any]:
    return {
        "cron_id": cron.id,
        **{name: getattr(cron, name) for name in sorted(_SHOWN)},
        "on_run_completed": None
        if cron.thread_id
        else cron.payload.get("on_run_completed", "delete"),
        "payload": permit.masked(cron, cron.payload),
        "metadata": cron.metadata,
        "user_id": cron.end_user,
        "error": cron.error,
        "now": timezone.now(),
    }


def _value(sent: CronChange, **ids: Any) -> dict[str, Any]:
    """For a handler."""
    payload = sent.model_dump(exclude_unset=True, exclude={*_TIMING, "metadata"})
    timing = {"schedule": sent.schedule or None, "end_time": sent.end_time}
    return {"payload": payload, "metadata": sent.metadata, **timing, **ids}


async def _let_run(request: HttpRequest, cron: Cron) -> None:
    """Its runs are those of whoever last said what they are, who must be allowed to start one."""
    sent = schedules.run_of(cron)
    permit = await access.permit_to_start(request, cron.thread_id, sent)
    cron.assistant_id = await db.offload(starting.check, permit, cron.thread_id, sent)
    cron.starter_id, cron.runs_as = permit.actor.id, permit.run_fields.get("end_user")


@router.post("/runs/crons", **takes(NewCron))
async def create_cron(request: HttpRequest) -> Any:
    return await _create(request, None)


@router.post("/threads/{thread_id}/runs/crons", **takes(NewCron))
async def create_cron_for_thread(request: HttpRequest, thread_id: str) -> Any:
    return await _create(request, thread_id)


async def _create(request: HttpRequest, thread_id: str | None) -> Any:
    sent, key = await access.body(request, NewCron), new_id()
    value = _value(sent, cron_id=key, thread_id=thread_id)
    permit = await access.permit(request, "crons", "create", value)
    cron = Cron(id=key, thread_id=thread_id, **sent.model_dump(include=_TIMING), **permit.owner)
    cron.payload, cron.metadata = value["payload"], value["metadata"]
    cron.next_run_date = schedules.next_time(cron, timezone.now())
    await _let_run(request, cron)

    @transaction.atomic
    def save() -> None:
        cron.save(force_insert=True)
        audit.record("cron.created", actor=permit.actor.name, subject=str(key))

    await db.offload(save)
    return wire.reply(_show(permit, cron))


def _matching(permit: Permit, sent: CronSearch) -> Any:
    agent = finding.agent_named(sent.assistant_id) if sent.assistant_id else None
    wanted = sent.model_dump(include={"assistant_id", "thread_id", "enabled"}, exclude_none=True)
    if agent:
        wanted["assistant_id"] = finding.default_assistant(agent).id
    found = Cron.objects.filter(permit.crons, metadata__contains=sent.metadata, **wanted)
    sign = "-" if sent.sort_order == "desc" else ""
    return found.order_by(sign + sent.sort_by.removeprefix("cron_"), f"{sign}id")


@router.post("/runs/crons/search", **takes(CronSearch))
async def search_crons(request: HttpRequest) -> Any:
    sent = await access.body(request, CronSearch)
    permit = await access.permit(request, "crons", "search", sent.model_dump())
    page = slice(sent.offset, sent.offset + sent.limit + 1)
    found = await db.offload(lambda: list(_matching(permit, sent)[page]))
    shown = [wire.selected(_show(permit, each), sent.select) for each in found[: sent.limit]]
    return wire.page(shown, sent.offset, len(found) > sent.limit)


@router.post("/runs/crons/count", **takes(CronSearch))
async def count_crons(request: HttpRequest) -> Any:
    sent = await access.body(request, CronSearch)
    permit = await access.permit(request, "crons", "search", sent.model_dump())
    return wire.reply(await db.offload(lambda: _matching(permit, sent).count()))


@transaction.atomic
def _find(permit: Permit, cron_id: str) -> Cron:
    """In a caller's transaction it stays locked, and so does not fire meanwhile."""
    try:
        return Cron.objects.select_for_update().get(permit.crons, id=UUID(cron_id))
    except (ValueError, Cron.DoesNotExist):
        raise NotFound("There is no such cron.") from None


@router.get("/runs/crons/{cron_id}", **takes())
async def get_cron(request: HttpRequest, cron_id: str) -> Any:
    permit = await access.permit(request, "crons", "read", {"cron_id": cron_id})
    return wire.reply(_show(permit, await db.offload(_find, permit, cron_id)))


@router.patch("/runs/crons/{cron_id}", **takes(CronChange))
async def update_cron(request: HttpRequest, cron_id: str) -> Any:
    sent = await access.body(request, CronChange)
    permit = await access.permit(request, "crons", "update", value := _value(sent, cron_id=cron_id))
    changes = sent.model_dump(include=_TIMING, exclude_unset=True)
    if "end_time" in wire.read(request, dict[str, Any]):  # the one field that a null clears
        changes["end_time"] = sent.end_time
    draft = await db.offload(_find, permit, cron_id)
    changes["metadata"] = draft.metadata = draft.metadata | value["metadata"]
    if value["payload"] or "metadata" in sent.model_fields_set:
        draft.payload |= value["payload"]
        await _let_run(request, draft)
        of_runs = ("payload", "assistant_id", "starter_id", "runs_as")
        changes |= {name: getattr(draft, name) for name in of_runs}

    @transaction.atomic
    def save() -> Cron:
        cron, now = _find(permit, cron_id), timezone.now()
        vars(cron).update(changes, updated_at=now, error=None)
        if _TIMING & changes.keys():
            cron.next_run_date = schedules.next_time(cron, now)
        cron.save()
        audit.record("cron.changed", actor=permit.actor.name, subject=str(cron.id))
        return cron

    return wire.reply(_show(permit, await db.offload(save)))


@router.delete("/runs/crons/{cron_id}", **takes())
async def delete_cron(request: HttpRequest, cron_id: str) -> Any:
    permit = await access.permit(request, "crons", "delete", {"cron_id": cron_id})
    await db.offload(transaction.atomic(lambda: delete(_find(permit, cron_id), permit.actor)))
    return wire.no_content()


def delete(cron: Cron, actor: Actor) -> None:
    key = str(cron.id)
    cron.delete()
    audit.record("cron.deleted", actor=actor.name, subject=key)
