"""History and Insights keep the reader's time."""

from collections import Counter
from datetime import timedelta
from importlib import import_module
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.utils import timezone

from nace_review.reports import listing
from nace_review.reports.insights import Insights
from nace_review.reports.models import Tally
from tests.support.ledger import recorded

HOUR, DAY = 3600, 86400


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati"])
def test_days_begin_at_the_readers_midnight(shop, olga, name):
    zone, olga.cookies["nace_zone"] = ZoneInfo(name), name
    now = timezone.localtime(timezone=zone)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    midnights = [today - timedelta(days=n) for n in (1, 2, 6)]
    moments = [at.timestamp() + by for at in midnights for by in (-60, 60)]
    calls = [recorded(shop, status="approved", risk=0.5, ago=now.timestamp() - m) for m in moments]

    found = olga.get("/insights/?days=7").context["insights"]
    assert [sum(day) for day in found.rulings.columns] == [1, 0, 0, 1, 2, 1, 0]
    assert found.latency.total == 5

    query = {"since": f"{midnights[1]:%F}T00:00", "until": f"{midnights[0]:%F}T00:00"}
    listed = olga.get("/history/", query).context["page"].calls
    assert {call.id for call in listed} == {calls[0].id, calls[3].id}


@pytest.mark.parametrize("cookie", ["Asia/Kolkata", "../etc/passwd", "America"])
def test_the_last_24_hours_reach_back_to_this_minute_yesterday(shop, olga, cookie):
    olga.cookies["nace_zone"] = cookie
    for ago in (DAY + 90, DAY - 90, HOUR):
        recorded(shop, ago=ago)
    assert olga.get("/insights/?days=1").context["insights"].calls["all"] == 2


def test_an_upgrade_keeps_what_was_counted_by_the_hour_and_the_day(shop):
    for ago in (HOUR, 30 * HOUR, 5 * DAY, 20 * DAY):
        recorded(shop, ago=ago)
    listing.catch_up()
    before = Counter({days: Insights(days).calls["all"] for days in (1, 7, 30)})
    Tally.objects.filter(span="quarter").delete()
    Tally.objects.filter(span="minute").update(span="hour")
    migration = import_module("nace_review.reports.migrations.0003_finer_tallies")
    with connection.cursor() as cursor:
        cursor.execute(migration.QUARTERS)
        cursor.execute(migration.MINUTES)
    assert {days: Insights(days).calls["all"] for days in before} == before == {1: 1, 7: 3, 30: 4}
