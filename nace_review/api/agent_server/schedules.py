"""When a cron is next due, and starting its runs."""

from __future__ import annotations

import asyncio
import logging
import threading
from copy import deepcopy
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from gate.errors import Halted
from nace_review import db
from nace_review.accounts.actor import actor_of
from nace_review.api.agent_server import access, projects, shapes, starting, wire
from nace_review.api.agent_server.access import Permission, Permit
from nace_review.api.models import Cron
from nace_review.errors import Conflict, Forbidden, Invalid, ReviewError
from nace_review.runs.end_users import decrypted, renew_encryption
from nace_review.runs.models import Run, RunStatus
from nace_review.streams.models import ClientRun

log = logging.getLogger(__name__)
_firing: threading.Thread | None = None


def next_time(cron: Cron, after: datetime) -> datetime | None:
    """None if it is off, or has ended."""
    try:
        zone = ZoneInfo(cron.timezone or "UTC")
    except (KeyError, ValueError, OSError):
        raise Invalid({"timezone": "Use a name such as Europe/Paris."}) from None
    if len(cron.schedule.split()) != 5:
        raise Invalid({"schedule": "Use cron's five fields, such as `30 9 * * 1-5`."})
    try:
        due = next(CronSim(cron.schedule, after.astimezone(zone)), None)
    except CronSimError as error:
        raise Invalid({"schedule": f"{error}."}) from None
    ended = due is None or (cron.end_time and due > cron.end_time)
    return None if ended or not cron.enabled else due


def run_of(cron: Cron) -> shapes.RunCreate:
    """Before any handler has changed it."""
    sent = wire.checked(deepcopy(cron.payload | {"metadata": cron.metadata}), shapes.RunCreate)
    sent.on_completion = cron.payload.get("on_run_completed", "delete")
    return sent


def tick() -> None:
    """Crons fire on a thread of their own, since a project's handlers may be slow to answer."""
    global _firing
    if not (_firing and _firing.is_alive()) and _due().exists():
        _firing = db.in_background(fire_due)


def renew_in_background() -> None:
    if settings.SECRET_KEY_FALLBACKS:
        db.in_background(renew_end_users)


def renew_end_users() -> None:
    """Of all that may still run."""
    renew_encryption(Cron.objects.all(), "runs_as")
    ended = (RunStatus.SUCCEEDED, RunStatus.CANCELLED)
    renew_encryption(Run.objects.exclude(status__in=ended), "end_user")


def fire_due() -> None:
    while _fire_one():
        pass


def _due() -> Any:
    return Cron.objects.filter(next_run_date__lte=timezone.now()).order_by("next_run_date")


@transaction.atomic
def _fire_one() -> bool:
    """The run and the next time are saved together, under the row's lock, so it fires once.

    Times that passed while no worker was up make one run between them.
    """
    if not (cron := _due().select_for_update(skip_locked=True).first()):
        return False
    cron.next_run_date, cron.error = None, None
    try:
        with transaction.atomic():
            cron.next_run_date = next_time(cron, timezone.now())
            _start(cron)
    except db.Unreachable:
        raise
    except (ReviewError, Halted) as error:
        cron.error = str(error)
        if getattr(error, "status", 0) in (
            401,
            403,
            404,
        ):  # its owner, thread or assistant is gone
            cron.enabled, cron.next_run_date = False, None
    except Exception:  # one cron must not hold up the others
        log.exception("A cron could not start its run", extra={"cron": str(cron.id)})
        cron.error = "Its run could not be started. The server's log says why."
    cron.save(update_fields=["next_run_date", "enabled", "error"])
    return True


def _start(cron: Cron) -> None:
    sent = run_of(cron)
    if cron.project and cron.runs_as:
        asker = Permission(cron.project, decrypted(cron.runs_as))
        permit = asyncio.run(access.permit_to_start(asker, cron.thread_id, sent))
    elif cron.starter:
        permit = Permit.of_staff(actor_of(cron.starter), projects.read())
    else:
        raise Forbidden("Whoever set it up has no account now.")
    sent.metadata |= {"cron_id": str(cron.id)}
    waiting = ClientRun.objects.filter(thread=cron.thread_id).exclude(unstarted=None)
    earlier = waiting.values_list("metadata", flat=True) if cron.thread_id else ()
    if any(each.get("cron_id") == str(cron.id) for each in earlier):
        raise Conflict("Its last run still waits for the thread, so this one was skipped.")
    starting.start(permit, cron.thread_id, sent)
