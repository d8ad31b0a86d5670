"""History and Insights keep the reader's time."""

import html
import json
import re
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


def test_what_was_approved_on_a_day_is_found_whenever_it_was_asked_for(shop, olga):
    now = timezone.now()

    def decided(status, made, ago):
        return recorded(shop, status=status, ago=made * DAY, decided_at=now - timedelta(days=ago))

    early, edited = decided("approved", 9, 1.5), decided("edited", 1.6, 1.5)
    late = decided("approved", 1.4, 0.5)
    decided("rejected", 9, 1.5)
    listing.catch_up()
    statuses = olga.get("/history/").context["form"].fields["status"].choices
    query = {"since": now - timedelta(days=2), "until": now - timedelta(days=1)}
    query["status"] = next(value for value, label in statuses if label == "Approved")
    assert olga.get("/history/", query).context["page"].calls == [edited, early]
    by_call = olga.get("/history/", query | {"dated": "called"})
    assert by_call.context["page"].calls == [late, edited]
    exported = b"".join(olga.get("/history/calls.jsonl", query).streaming_content).decode()
    assert [json.loads(line)["id"] for line in exported.splitlines()] == [
        str(edited.id),
        str(early.id),
    ]


def test_each_figure_of_insights_opens_a_list_of_that_many_calls(shop, olga):
    olga.cookies["nace_zone"] = "America/Los_Angeles"
    now = timezone.now()
    for status in ("approved", "edited", "rejected", "expired"):
        for made, ago in ((20, 19), (20, 2), (3, 2)):
            decided_at = now - timedelta(days=ago)
            recorded(shop, status=status, ago=made * DAY, decided_at=decided_at, marked="wrong")
    recorded(shop, status="pending", ago=20 * DAY)
    recorded(shop, marked="sampled")
    page = olga.get("/insights/?days=7").text
    figures = re.findall(r'<a class="stat" href="(.*?)">.*?stat-value">(\d+)', page)
    assert [int(figure) for _, figure in figures] == [5, 1, 6, 1, 4]
    for link, figure in figures:
        assert len(olga.get(html.unescape(link)).context["page"].calls) == int(figure), link
