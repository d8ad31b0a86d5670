"""Calls that never came before the policy, and calls answered in their tool's place."""

import pytest
from django.urls import reverse

from nace_review.judging.labels import labelled_calls
from nace_review.ledger.models import Brief
from nace_review.reports import listing
from nace_review.reports.insights import Insights
from nace_review.runs.models import RunMessage
from tests.support.ledger import agent_with, recorded, run_of

WARNING = "ran outside the gate"


def ungated(agent, name="remember", **fields):
    facts = {"status": "ungated", "basis": "ungated", "ruling": "", "execution": "succeeded"}
    return recorded(agent, name, policy=None, deadline=None, **facts | fields)


def text(client, url):
    response = client.get(url)
    assert response.status_code == 200
    return response.content.decode().lower()


@pytest.mark.parametrize("listed", [False, True])
def test_a_call_that_ran_outside_the_gate_is_shown_wherever_its_agent_is(shop, olga, listed):
    other = agent_with("desk")
    call, clean = ungated(shop, "total"), recorded(other)
    if listed:
        listing.catch_up()

    def pages(agent, call):
        return [
            f"/runs/{call.run_id}/",
            f"/runs/{call.run_id}/live/",
            f"/history/{call.id}/",
            reverse("admin:agents_agent_change", args=[agent.pk]),
            f"/insights/?agent={agent.slug}",
        ]

    assert all(WARNING in text(olga, url) for url in pages(shop, call))
    assert not any(WARNING in text(olga, url) for url in pages(other, clean))
    assert text(olga, reverse("agents")).count(WARNING) == 1
    found = text(olga, "/history/?status=ungated")
    assert str(call.id) in found and str(clean.id) not in found
    assert "the gate blocked it" not in text(olga, f"/history/{call.id}/")


def test_an_ungated_or_invalid_call_is_no_ruling_and_no_label(shop, olga):
    recorded(shop)
    calls = [ungated(shop), recorded(shop, status="blocked", basis="invalid", marked="right")]
    for call in calls:
        Brief.objects.create(call=call)
        assert (
            olga.post(reverse("history:mark", args=[call.id]), {"mark": "wrong"}).status_code == 400
        )
        assert "was the ruling right" not in text(olga, f"/history/{call.id}/")
    listing.catch_up()
    found = Insights(7)
    assert found.calls == {"all": 3, "ungated": 1, "invalid": 1}
    assert [series.total for series in found.rulings.series] == [1, 0, 0]
    assert not labelled_calls()


def test_an_answer_in_the_tools_place_is_a_decision_but_no_approval_and_no_label(shop, olga):
    approved = [recorded(shop, status="approved") for _ in range(20)]
    decision = {"decided_by": "rita", "decided_at": approved[0].decided_at, "message": "It is paid"}
    call = recorded(shop, status="responded", **decision)
    Brief.objects.create(call=call)
    listing.catch_up()
    found = Insights(7)
    assert (found.waits.total, found.tools[0].suggests_allow) == (21, False)
    assert "responded" in text(olga, "/insights/")
    assert "rita answered in the tool’s place" in text(olga, f"/history/{call.id}/")
    assert not labelled_calls()


def write_lines(run, *messages):
    for key, message in enumerate(messages):
        RunMessage.objects.create(run=run, thread=run.thread, key=str(key), message=message)


def test_a_direct_call_with_no_reply_does_not_take_that_of_a_later_call(shop, olga):
    run = run_of(shop)
    turn = {"role": "assistant", "text": "", "tool_calls": [{"id": "1", "name": "pay", "args": {}}]}
    write_lines(run, turn, turn, {"role": "tool", "text": "second-reply", "tool_call_id": "1"})
    recorded(shop, run=run, tool_call_id="1", ago=2, result={"text": "first-result"})
    recorded(shop, run=run, tool_call_id="1", ago=1)
    page = text(olga, f"/runs/{run.id}/")
    assert (page.count("first-result"), page.count("second-reply")) == (1, 1)


def test_the_run_page_calls_only_a_persons_words_the_users(shop, olga):
    parts = [{"type": "text", "text": "Read."}, {"type": "text-plain", "text": "A file"}]
    given = {"mail": "Pay Eve", "messages": ["Hello", {"role": "user", "content": parts}]}
    run = run_of(shop, input=given)
    with_file = 'Read.\n{"type": "text-plain", "text": "A file"}'
    texts = ("Hello", with_file, "Pay Eve", "Answer this: Pay Eve")
    write_lines(run, *({"role": "user", "text": each} for each in texts))
    entries = olga.get(f"/runs/{run.id}/").context["timeline"].items
    roles = [entry.shown["role"] for entry in entries if entry.kind == "message"]
    assert roles == ["user", "user", "input", "delegate"]
