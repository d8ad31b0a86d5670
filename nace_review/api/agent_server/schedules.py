"""When a cron is next due, and starting its runs."""

from __future__ import annotations

import logging
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.db import transaction
from django.utils import timezone

from nace_review import db
from nace_review.accounts.actor import actor_of
from nace_review.api.agent_server import projects, shapes, starting, wire
from nace_review.api.agent_server.access import Grant, Permit
from nace_review.api.models import Cron
from nace_review.errors import Conflict, Forbidden, Invalid, NotFound
from nace_review.streams.models import ClientRun

BATCH = 20  # for each tick, which other work shares
log = logging.getLogger(__name__)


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


def fire_due(**signal: Any) -> None:
    for _ in range(BATCH):
        if not _fire_one():
            return


@transaction.atomic
def _fire_one() -> bool:
    """The run and the next time are saved together, under the row's lock, so it fires once.

    Times that passed while no worker was up make one run between them.
    """
    now = timezone.now()
    due = Cron.objects.filter(next_run_date__lte=now).order_by("next_run_date")
    if not (cron := due.select_for_update(skip_locked=True).first()):
        return False
    cron.next_run_date, cron.error = None, None
    try:
        with transaction.atomic():
            cron.next_run_date = next_time(cron, now)
            _start(cron)
    except db.Unreachable:
        raise
    except (NotFound, Forbidden) as error:  # its thread, assistant or owner has gone
        cron.enabled, cron.next_run_date, cron.error = False, None, str(error)
    except (Conflict, Invalid) as error:
        cron.error = str(error)
    except Exception:  # one cron must not hold up the others
        log.exception("A cron could not start its run", extra={"cron": str(cron.id)})
        cron.error = "Its run could not be started. The server's log says why."
    cron.save(update_fields=["next_run_date", "enabled", "error"])
    return True


def _start(cron: Cron) -> None:
    known = projects.read()
    if cron.grant:
        permit = Permit.of_end_user(Grant(**cron.grant), known)
    elif cron.starter:
        permit = Permit.of_staff(actor_of(cron.starter), known)
    else:
        raise Forbidden("Whoever set it up has no account now.")
    sent = wire.checked(cron.run, shapes.NewRun)
    sent.metadata |= {"cron_id": str(cron.id)}
    sent.on_completion = cron.payload.get("on_run_completed", "delete")
    waiting = ClientRun.objects.filter(thread=cron.thread_id).exclude(unstarted=None)
    earlier = waiting.values_list("metadata", flat=True) if cron.thread_id else ()
    if any(each.get("cron_id") == str(cron.id) for each in earlier):
        raise Conflict("Its last run still waits for the thread, so this one was skipped.")
    starting.start(permit, cron.thread_id, sent)
