import random
from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from nace_review.accounts.actor import SYSTEM, Actor, actor_of
from nace_review.agents.actions import update_agent
from nace_review.errors import Invalid
from nace_review.ledger.models import Call
from nace_review.reports import listing, search
from nace_review.reports.filters import Filters
from nace_review.reports.models import Listing, Stage
from nace_review.runs import outside
from nace_review.runs.actions import retry_run
from nace_review.runs.models import Run
from tests.support.ledger import agent_with, recorded, run_of, settle

WORDS = ("parcel", "invoice", "refund")


def found(actor=SYSTEM, **filters):
    return [call.id for call in search.find(actor, Filters(**filters), batch=4)]


def test_any_filter_finds_what_a_plain_scan_does_however_far_listing_has_got(shop, monkeypatch):
    monkeypatch.setattr(search, "PROBES", (2, 5))
    draw, agents = random.Random(5), [shop, agent_with("desk")]
    statuses = ("allowed", "blocked", "pending", "approved", "rejected")
    for ago in range(60, 0, -1):
        recorded(
            draw.choice(agents),
            draw.choice(["pay", "look_up"]),
            {"note": " ".join(draw.sample(WORDS, 2))},
            draw.choice(statuses),
            draw.choice([None, 0.1, 0.5, 0.9]),
            ago=ago * 600,
            marked=draw.choice(["", "", "wrong"]),
        )
    for call in Call.objects.exclude(decided_at=None).order_by("id"):
        call.decided_at += timedelta(hours=draw.choice([0, 1, 4]))
        call.save(update_fields=["decided_at"])
    moment = timezone.now() - timedelta(hours=5)
    later, dated = moment + timedelta(hours=3), ""

    def time_of(call):
        return (dated == "decided" and call.decided_at) or call.created_at

    options = {
        "agent": ("shop", lambda c: c.agent.slug == "shop"),
        "tool": ("pay", lambda c: c.name == "pay"),
        "execution": ("not_run", lambda c: c.execution == "not_run"),
        "reviewer": ("rita", lambda c: c.decided_by == "rita"),
        "risk_min": (0.5, lambda c: c.risk is not None and c.risk >= 0.5),
        "risk_max": (0.5, lambda c: c.risk is not None and c.risk <= 0.5),
        "since": (moment, lambda c: time_of(c) >= moment),
        "until": (later, lambda c: time_of(c) < later),
        "q": ("PARC", lambda c: "parcel" in c.args["note"]),
        "mark": ("wrong", lambda c: c.marked == "wrong"),
    }
    for _ in range(4):
        calls = list(Call.objects.select_related("agent").order_by("-id"))
        for _ in range(60):
            status = draw.choice([*statuses, "approved,rejected", "", "", ""])
            chosen = draw.sample(sorted(options), draw.randint(0, 2))
            if dated := draw.choice(["", "decided"]):
                chosen += draw.sample(["since", "until"], draw.randint(1, 2))
            wanted = [
                call.id
                for call in calls
                if all(options[k][1](call) for k in chosen)
                and (not status or call.status in status)
            ]
            given = {k: options[k][0] for k in chosen}
            assert found(status=status, dated=dated, **given) == wanted, (chosen, dated)
        listing.catch_up(25)
        waiting = Call.objects.filter(status="pending").order_by("id").values("id")[:3]
        for call in Call.objects.filter(id__in=waiting):
            settle(call, "rejected")


@pytest.mark.parametrize(
    ("words", "matches"),
    [
        ("acme", True),
        ("Bob@Acme.example", True),
        ("second", True),
        ("köln", True),
        ("bob nowhere", False),
        ("ac", False),
        ("' | !:* \\ %", False),
    ],
)
def test_search_takes_words_and_their_beginnings(shop, words, matches):
    call = recorded(shop, args={"to": "bob@acme.example", "text": "Köln\nsecond\0 \ud800"})
    assert found(q=words) == [call.id] * matches
    listing.catch_up()
    assert found(q=words) == [call.id] * matches


def test_a_call_that_commits_late_is_listed_by_the_second_pass(shop):
    recorded(shop, ago=10)
    listing.catch_up()
    late = recorded(shop, "slow", ago=7200)
    listing.catch_up()
    assert found(tool="slow") == [late.id]


def test_the_calls_of_an_outside_run_that_wakes_are_found_as_they_now_are(shop):
    run = run_of(shop, "running")
    Run.objects.update(outside=True, lease=uuid4(), lease_until=timezone.now() - timedelta(hours=1))
    call = recorded(shop, run=run, execution="not_run")
    outside.end_lapsed()
    listing.catch_up()
    assert Listing.objects.get().stage == Stage.OVER
    outside.renew(outside.own_lease(run.id, acting_user=Actor(None, "shop", agent="shop")))
    Call.objects.update(execution="succeeded")
    assert found(execution="succeeded") == [call.id]


def test_a_retried_ledger_calls_are_found_as_they_now_are(shop):
    call = recorded(shop, run=run_of(shop, "failed"), execution="failed")
    listing.catch_up()
    assert Listing.objects.get().stage == Stage.OVER
    retry_run(call.run_id, acting_user=SYSTEM)
    Call.objects.update(execution="succeeded")
    assert found(execution="succeeded") == [call.id]


def test_people_find_only_the_calls_that_they_may_see(shop, make_user):
    closed = agent_with("closed")
    closed.reviewer_groups.add(Group.objects.create(name="finance"))
    rita, dev = actor_of(make_user("rita", "reviewer")), actor_of(make_user("dev", "developer"))
    open_call, _ = recorded(shop), recorded(closed)
    own = recorded(closed, run=run_of(closed, starter_id=dev.id))
    for _ in range(2):
        assert (found(rita), found(dev)) == ([open_call.id], [own.id])
        listing.catch_up()


@pytest.mark.parametrize(
    "query",
    [
        {"status": "maybe"},
        {"risk_min": "nan"},
        {"risk_max": "2"},
        {"since": "0001-01-01"},
        {"run": "7"},
        {"risk_max": "0.1", "risk_min": "0.2"},
    ],
)
def test_a_bad_filter_is_named(query):
    with pytest.raises(Invalid) as caught:
        Filters.parse(query)
    assert list(caught.value.fields) == [next(iter(query))]


def test_the_first_of_two_approvers_is_found_as_a_reviewer(shop):
    call = recorded(shop, args={"note": "parcel"}, status="approved", needs=[{"approvers": 2}])
    call.decisions.create(type="approve", reviewer="ann")
    recorded(shop, status="approved")
    for _ in range(2):
        assert found(reviewer="ann") == found(reviewer="ann", q="parcel") == [call.id]
        assert found(reviewer="ann", q="invoice") == found(reviewer="ann", status="rejected") == []
        listing.catch_up(25)


def test_an_agent_is_found_by_the_name_that_the_list_shows_unless_that_is_a_slug(shop):
    desk = agent_with("desk")
    ours, theirs = recorded(shop), recorded(desk)
    update_agent(shop, name="Lamp store", acting_user=SYSTEM)
    update_agent(desk, name="Shop", acting_user=SYSTEM)
    assert found(agent="lamp store") == found(agent="Shop") == [ours.id]
    assert found(agent="desk") == [theirs.id]
