import json
import re

import pytest

from gate.evidence import Evidence, Finding, Origin, Passage
from gate.masking.masker import MASK
from nace_review.audit.models import AuditEntry
from nace_review.ledger.models import Brief, Call
from nace_review.reports import listing, remasking
from tests.support.ledger import agent_with, recorded, settle

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_calls_page_explains_it_from_ruling_to_result(shop, olga):
    call = recorded(
        shop,
        status="edited",
        risk=0.62,
        reason="Its risk, 0.62, needs a person from 0.4 up.",
        message="Only half is owed.",
        edited_args={"amount": 2.5},
        result={"text": "paid 2.5"},
    )
    Brief.objects.create(call=call, sent={"original_request": "Settle up"}, notes=["No image."])
    text = olga.get(f"/history/{call.id}/").text
    for part in (
        *("needs a person from 0.4", "the risk threshold", "/policy/shop/versions/1/"),
        *("rita edited it", "Only half is owed.", "diff-add", "paid 2.5"),
        *("Settle up", "p_matches_request", "No image."),
    ):
        assert part in text


def test_pages_follow_each_other_and_keep_the_filters(shop, olga):
    calls = [recorded(shop, ago=60 + n) for n in range(52)]
    recorded(shop, "look_up", ago=500)
    first = olga.get("/history/?tool=pay")
    older = f"?tool=pay&before={calls[49].id}"
    assert older.replace("&", "&amp;") in first.text
    assert olga.get(f"/history/{older}").context["page"].calls == calls[50:]


def test_a_secret_marked_later_is_gone_from_older_pages_search_and_exports(shop, olga):
    args = {"word": "hunter2secret", "pin": 987654}
    first = recorded(shop, "sign_in", args, result={"text": "Welcome, hunter2secret"})
    later = recorded(shop, args={"note": "use hunter2secret"}, status="rejected", run=first.run)
    later.decisions.update(message="Not with hunter2secret")
    quoted = {"name": "sign_in", "arguments": json.dumps(args)}
    for call in (first, later):
        Brief.objects.create(
            call=call,
            latest_request="My word is hunter2secret",
            sent={"recent_messages": [{"tool_calls": [{"function": quoted}]}]},
        )
    listing.catch_up()
    assert len(olga.get("/history/?q=hunter2").context["page"].calls) == 2

    agent_with(secret=["sign_in.word", "sign_in.pin"])
    texts = [olga.get(f"/history/{tail}").text for tail in ("", f"{first.id}/", f"{later.id}/")]
    texts += [olga.get(f"/history/calls.{form}").getvalue().decode() for form in ("csv", "jsonl")]
    texts.append(olga.get("/policy/shop/?tool=pay&action=allow").text)
    for text in texts:
        assert MASK in text and "hunter2" not in text and "987654" not in text
    for words in ("hunter2", "987654"):
        assert olga.get(f"/history/?q={words}").context["page"].calls == []
    assert olga.get("/history/?q=use").context["page"].calls == [later]

    while remasking.step():
        pass
    assert not any(
        "hunter2" in call.search or "987654" in call.search for call in Call.objects.all()
    )
    assert olga.get("/history/?q=use").context["page"].calls == [later]
    assert Call.objects.get(id=first.id).args == args


def test_a_quotation_that_was_cut_inside_a_later_secret_is_not_shown(shop, olga):
    call = recorded(shop, args={"amount": 5, "word": "correct-horse"})
    finding = Finding(("amount",), "5", Origin.USER, passage=Passage("Pay ", "5", ", correct-ho…"))
    Brief.objects.create(call=call, evidence=Evidence((finding,)).to_json())
    assert "correct-ho…" in olga.get(f"/history/{call.id}/").text
    agent_with(secret=["pay.word"])
    assert "correct-ho" not in olga.get(f"/history/{call.id}/").text


def test_a_password_that_is_also_one_of_our_words_does_not_break_the_page(shop, olga):
    call = recorded(shop, args={"amount": 5, "password": "user"}, secret=["pay.password"])
    finding = Finding(("amount",), "5", Origin.USER, passage=Passage("Pay ", "5", " today"))
    Brief.objects.create(call=call, evidence=Evidence((finding,)).to_json())
    assert "today" in olga.get(f"/history/{call.id}/").text


def test_what_agents_wrote_stays_text_on_every_page(olga):
    agent, text = agent_with(tools=[MARKUP]), MARKUP + "\0\ud800"
    call = recorded(
        agent, MARKUP, {text: text}, "rejected", 0.5, reason=text, message=text, via=text
    )
    Brief.objects.create(call=call, sent={text: text})
    for path in ("/history/", f"/history/{call.id}/", "/insights/"):
        assert "&lt;img" in olga.get(path).text and "<img src=x" not in olga.get(path).text
    draft = olga.get("/policy/shop/", {"tool": MARKUP, "action": "allow"}).text
    assert "1 call that a person rejected" in draft and "<img src=x" not in draft


@pytest.mark.parametrize("query", ["risk_min=high", "before=7", "run=7", "status=%00"])
def test_a_bad_query_is_refused(olga, query):
    assert olga.get(f"/history/?{query}").status_code == 400


def test_marking_the_sample_leads_to_its_next_call(shop, olga):
    older, newer = (recorded(shop, marked="sampled", ago=ago) for ago in (90, 60))
    assert olga.get("/history/?mark=sampled").context["page"].calls == [newer, older]
    response = olga.post(f"/history/{newer.id}/mark/", {"mark": "wrong"})
    assert response.url == f"/history/{older.id}/"
    assert olga.get("/history/?mark=wrong").context["page"].calls == [newer]
    assert AuditEntry.objects.get(kind="call.marked").actor == "olga"
    assert olga.post(f"/history/{newer.id}/mark/", {"mark": "odd"}).status_code == 400
    assert olga.get(f"/history/{newer.id}/mark/").status_code == 405


def test_marking_the_sample_of_one_agent_stays_with_that_agent(shop, olga):
    older, newer = (recorded(shop, marked="sampled", ago=ago) for ago in (90, 60))
    recorded(agent_with("desk"), marked="sampled", ago=30)
    query = "?mark=sampled&amp;agent=shop"
    assert f"/history/{newer.id}/{query}" in olga.get("/history/?mark=sampled&agent=shop").text
    assert f"/mark/{query}" in olga.get(f"/history/{newer.id}/?mark=sampled&agent=shop").text
    response = olga.post(f"/history/{newer.id}/mark/?agent=shop", {"mark": "right"})
    assert response.url == f"/history/{older.id}/?agent=shop"


def test_see_the_run_opens_a_long_run_at_the_call(shop, olga):
    first = recorded(shop, ago=900)
    calls = [first, *(recorded(shop, run=first.run, ago=800 - n) for n in range(101))]
    for call in (*calls[:3], calls[-1]):
        link = re.search(r'href="([^"]+)">See the run', olga.get(f"/history/{call.id}/").text)[1]
        assert link.endswith(f"#call-{call.id}")
        assert f'id="call-{call.id}"' in olga.get(link).text


def test_insights_and_marks_are_for_operators_and_policies_are_not_for_reviewers(
    shop, client, make_user
):
    call = recorded(shop)
    assert client.get("/history/").status_code == 302
    client.force_login(make_user("dev", "developer"))
    assert client.get(f"/history/{call.id}/").status_code == 404
    client.force_login(make_user("rita", "reviewer", "developer"))
    assert "Mark as wrong" not in client.get(f"/history/{call.id}/").text
    assert client.get("/insights/").status_code == 403
    assert client.post(f"/history/{call.id}/mark/").status_code == 403
    client.force_login(make_user("rob", "reviewer"))
    for path in ("/policy/", "/policy/shop/", "/policy/shop/versions/1/"):
        assert client.get(path).status_code == 403
    for path in ("/policy/shop/", "/policy/shop/versions/1/roll-back/"):
        assert client.post(path).status_code == 403


@pytest.mark.parametrize("model", ["call", "run"])
def test_even_a_superuser_can_only_look_at_the_ledger_in_the_admin(shop, admin_client, model):
    call = recorded(shop, args={"password": "hunter2"}, status="rejected", policy=None)
    app, key = ("ledger", call.id) if model == "call" else ("runs", call.run_id)
    assert str(key) in admin_client.get(f"/admin/{app}/{model}/").text
    page = admin_client.get(f"/admin/{app}/{model}/{key}/change/")
    assert page.status_code == 200 and "hunter2" not in page.text
    for tail in (f"{key}/change/", f"{key}/delete/", "add/"):
        assert admin_client.post(f"/admin/{app}/{model}/{tail}", {"post": "yes"}).status_code == 403


def test_filters_do_not_mind_letter_case(shop, olga, make_user):
    call = recorded(shop, status="pending")
    settle(call, "approved")
    call.refresh_from_db()
    make_user(call.decided_by)
    shop.tools.get_or_create(name=call.name)
    typed = {"agent": shop.slug, "tool": call.name, "reviewer": call.decided_by}
    page = olga.get("/history/", {name: text.upper() for name, text in typed.items()})
    assert page.context["page"].calls == [call]
