import html
import re
from bisect import bisect_right
from collections import Counter

from django.utils import timezone

from benchmarks.seed import seed
from nace_review.ledger.models import Call
from nace_review.reports import listing
from nace_review.reports.insights import Insights
from tests.support.ledger import agent_with, recorded, settle

HOUR, DAY = 3600, 86400


def totals(chart):
    return {series.name: series.total for series in chart.series}


def test_the_tallies_agree_with_the_ledger_however_often_it_is_listed(db):
    seed(1500, 20, listed=False)
    for _ in range(2):
        while listing.catch_up(400):
            pass
        found = Insights(90)
        calls = Call.objects.filter(created_at__gte=found.starts[0])
        rulings = Counter(call.ruling.capitalize() for call in calls)
        decided = Call.objects.filter(decided_at__gte=found.starts[0], decision__isnull=False)
        assert totals(found.rulings) == rulings
        assert totals(found.bands) == Counter(call.status.capitalize() for call in decided)
        assert found.waits.total == len(decided)
        verdicts = [call.verdict for call in calls if call.verdict]
        assert totals(found.tokens)["Input"] == sum(each.input_tokens for each in verdicts)
        assert found.latency.series[0].values[0] == sum(v.milliseconds < 100 for v in verdicts)
        assert found.failures.total == calls.filter(basis="judge_failed").count()
        assert found.ages.total == found.queue["depth"] == calls.filter(status="pending").count()
        listing.Progress.objects.all().delete()


def test_each_call_counts_in_the_day_or_hour_that_its_reader_had(db):
    seed(1500)
    times = list(Call.objects.filter(ruling="allow").values_list("created_at", flat=True))
    zones = ["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu", "Pacific/Auckland"]
    for zone in (*zones, "Etc/GMT+12", "Pacific/Kiritimati"):
        for days in (1, 7, 90):
            with timezone.override(zone):
                found = Insights(days)
                bars = Counter(bisect_right(found.starts, each) - 1 for each in times)
                expected = [bars[place] for place in range(len(found.starts))]
                assert found.rulings.series[0].values == expected, (zone, days)


def test_a_held_call_counts_once_when_asked_and_once_when_decided(shop):
    call = recorded(shop, status="pending", risk=0.55, ago=2 * DAY)
    recorded(agent_with("desk"), status="pending")
    listing.catch_up()
    found = Insights(7, shop)
    assert found.depth.series[0].values == [0, 0, 0, 0, 1, 1, 1]
    assert found.ages.series[0].values[-1] == found.ages.total == 1

    settle(call, "approved")
    for execution in ("not_run", "succeeded"):
        Call.objects.filter(id=call.id).update(execution=execution)
        listing.catch_up()
    found = Insights(7, shop)
    assert found.depth.series[0].values == [0, 0, 0, 0, 1, 1, 0]
    assert (found.rulings.total, found.bands.columns[5]) == (1, (1, 0, 0))
    assert [(tool.name, tool.held, tool.mean_wait) for tool in found.tools] == [("pay", 1, "2 d")]


def test_an_allow_rule_is_suggested_only_for_a_tool_that_nobody_refused(shop, olga):
    for name in ("pay", "look_up"):
        for _ in range(21):
            recorded(shop, name, status="approved", risk=0.5, ago=HOUR)
    recorded(shop, "pay", status="rejected", risk=0.5)
    text = olga.get("/insights/?days=1").text
    assert text.count("add an allow rule?") == 1
    assert "Approved 21 of 21" in text and "?tool=look_up&amp;action=allow" in text
    assert text.count('<svg class="chart"') == text.count('class="behind"') > 3

    agent_with(rules=[{"tool": "look_up", "action": "allow"}])
    assert "add an allow rule?" not in olga.get("/insights/").text


def test_with_no_calls_the_page_says_so(olga):
    assert "No calls in this period." in olga.get("/insights/?days=never").text
    assert olga.get("/insights/?agent=%00").status_code == 404


def test_the_count_of_wrong_rulings_opens_a_list_of_that_many(shop, olga):
    for ago in (HOUR, 20 * DAY):
        recorded(shop, ago=ago)
    Call.objects.update(marked="wrong")
    page = olga.get("/insights/")
    link = html.unescape(re.search(r'href="(/history/[^"]*mark=wrong)', page.text)[1])
    assert page.context["insights"].marks["wrong"] == len(olga.get(link).context["page"].calls) == 1


def test_a_tools_outcomes_add_up_to_its_held_calls(shop):
    settle(recorded(shop, status="pending"), "approved")
    withdrawn = recorded(shop, status="pending")
    Call.objects.filter(id=withdrawn.id).update(status="cancelled", decided_at=timezone.now())
    listing.catch_up()
    found = Insights(7)
    assert found.attention.total == found.tools[0].held == 2
