import pytest
from django.contrib.auth.models import User
from django.test import Client

from gate.core.quorum import Need
from nace_review.agents.models import Agent, ProposalAnswer, ProposedChange
from nace_review.policies.merging import merged
from tests.support.ledger import agent_with, recorded

DRAFT = {
    "base": 1,
    "block_risk": 0.75,
    "ask_risk": 0.4,
    "destructive": 0.5,
    "asked_for": 0.5,
    "on_judge_error": "block",
    "deadline_seconds": 86400,
    "max_refusals": 5,
    "sample_allowed": 0,
    "rule_tool": ["pay", ""],
    "rule_action": ["block", "ask"],
    "rule_when": ["", ""],
    "rule_note": ["", ""],
    "secret": "pay.password\r\n\r\n",
}


def live():
    return Agent.objects.get().policy


def replay_and_apply(client, draft):
    fingerprint = client.post("/policy/shop/", draft).context["fingerprint"]
    return client.post("/policy/shop/", draft | {"apply": fingerprint, "note": "Why not."})


def test_applying_makes_a_version_and_keeps_the_trained_estimate(olga):
    agent_with(local={"allow_at": 0.9})
    assert replay_and_apply(olga, DRAFT | {"base": 2}).status_code == 302
    version = live()
    assert (version.number, version.author, version.note) == (3, "olga", "Why not.")
    assert [str(rule) for rule in version.content.rules] == ["block pay"]
    assert (version.content.secret, version.content.local.allow_at) == (("pay.password",), 0.9)


def test_a_draft_that_was_not_replayed_is_not_applied(shop, olga):
    fingerprint = olga.post("/policy/shop/", DRAFT).context["fingerprint"]
    response = olga.post("/policy/shop/", DRAFT | {"ask_risk": 0.7, "apply": fingerprint})
    assert "Not applied yet" in response.text and live().number == 1


def test_a_draft_of_an_older_version_is_kept_but_not_applied(shop, olga):
    agent_with(max_refusals=9, rules=[{"tool": "wire", "action": "block"}])
    response = replay_and_apply(olga, DRAFT)
    assert (response.status_code, live().number, response.context["base"]) == (409, 2, 2)
    assert 'value="pay"' in response.text and 'value="wire"' in response.text
    assert {kind for kind, _ in response.context["lines"]} == {"add"}


def test_a_draft_keeps_a_colleagues_removals_and_wins_where_both_changed_a_setting():
    base = {"rules": ["a", "b", "c"], "limits": {"x": 1, "y": 1, "z": 1}, "n": 1}
    mine = {"rules": ["b", "c", "mine"], "limits": {"x": 2, "y": 1}, "n": 2}
    theirs = {"rules": ["a", "b", "theirs"], "limits": {"x": 1, "y": 3, "z": 1}, "n": 3}
    both = {"rules": ["b", "mine", "theirs"], "limits": {"x": 2, "y": 3}, "n": 2}
    assert merged(base, mine, theirs) == both


def test_a_fault_names_its_rule_and_keeps_what_was_typed(shop, olga):
    response = olga.post("/policy/shop/", DRAFT | {"rule_when": ["amount > 5", ""]})
    assert response.status_code == 422 and 'name="apply"' not in response.text
    assert "rules #1 when" in response.text and "amount &gt; 5</textarea>" in response.text
    assert olga.post("/policy/shop/", DRAFT | {"base": ""}).status_code == 400


def test_hundreds_of_rules_fit_in_the_form(shop, olga):
    rules = {"rule_tool": [f"t{n}" for n in range(300)], "rule_action": ["ask"] * 300}
    replay_and_apply(olga, DRAFT | rules | {"rule_when": [""] * 300, "rule_note": [""] * 300})
    assert len(live().content.rules) == 300


def test_rolling_back_makes_a_new_version_unless_the_live_one_moved(shop, olga):
    agent_with(max_refusals=9)
    assert "Roll back to version 1" in olga.get("/policy/shop/versions/1/").text
    olga.post("/policy/shop/versions/1/roll-back/", {"base": 1})
    assert live().number == 2
    assert "Version 3 is live" in (
        olga.post("/policy/shop/versions/1/roll-back/", {"base": 2}, follow=True).text
    )
    assert live().content.max_refusals == 5 and "Version 3" in olga.get("/policy/").text


@pytest.fixture
def dev(client, make_user):
    client.force_login(make_user("dev", "developer"))
    return client


def test_a_developer_may_set_anything_until_the_agent_has_run_and_then_only_tighten(shop, dev):
    assert replay_and_apply(dev, DRAFT | {"ask_risk": 0.6}).status_code == 302
    recorded(shop)
    looser = DRAFT | {"base": 2, "ask_risk": 0.7}
    page = dev.post("/policy/shop/", looser).text
    assert "operator role is needed" in page and 'name="apply"' not in page
    assert replay_and_apply(dev, looser).status_code == 403
    assert dev.post("/policy/shop/versions/1/roll-back/", {"base": 2}).status_code == 403
    assert replay_and_apply(dev, DRAFT | {"base": 2}).status_code == 302 and live().number == 3


def test_a_developer_replays_only_the_calls_that_they_may_see(shop, dev):
    call = recorded(shop, status="rejected", risk=0.5)
    page = dev.post("/policy/shop/", DRAFT | {"rule_action": ["allow", "ask"]})
    assert page.context["replay"].calls == 0 and str(call.id) not in page.text
    assert dev.get(f"/policy/shop/?tool=pay&action=allow&call={call.id}").status_code == 404


def test_a_developers_condition_cannot_guess_at_a_secret(client, make_user, db):
    recorded(agent_with(secret=["pay.pin"]), args={"pin": "hunter2"}, risk=0.1)
    client.force_login(make_user("both", "developer", "reviewer"))
    page = client.post("/policy/shop/", DRAFT | {"rule_when": ['args.pin.startsWith("h")', ""]})
    assert (page.context["replay"].calls, page.context["replay"].changed) == (1, 0)


def test_the_editor_sets_who_must_approve(shop, olga):
    terms = {"approvers": "2", "reviewers": "finance\r\nlegal"}
    terms |= {"escalate_after_seconds": "900", "escalate_to": "leads"}
    blank = {"approvers": "1"}
    rows = {f"rule_{name}": [value, blank.get(name, "")] for name, value in terms.items()}
    draft = DRAFT | rows | {"rule_tool": ["pay", "drop"], "rule_action": ["ask", "block"]}
    assert replay_and_apply(olga, draft).status_code == 302
    assert [rule.need for rule in live().content.rules] == [
        Need(2, ("finance", "legal"), 900, ("leads",)),
        None,
    ]


def propose(client, draft):
    fingerprint = client.post("/policy/shop/", draft).context["fingerprint"]
    client.post("/policy/shop/", draft | {"propose": fingerprint, "note": "Too many cards."})
    return ProposedChange.objects.get().get_absolute_url()


def accept(client, url, draft):
    return client.post(url, draft | {"apply": client.get(url).context["fingerprint"], "note": "OK"})


@pytest.fixture
def both(shop, make_user):
    recorded(shop)
    dev, olga = Client(), Client()
    dev.force_login(make_user("dev", "developer"))
    olga.force_login(make_user("olga", "operator"))
    return dev, olga


LOOSER = DRAFT | {"ask_risk": 0.7}


def test_a_developer_proposes_a_looser_policy_and_only_an_operator_makes_it_live(both):
    dev, olga = both
    url = propose(dev, LOOSER)
    for page in ("/", "/history/", "/policy/shop/"):
        assert f'dev proposes <a href="{url}">a change to the policy' in olga.get(page).text
    assert "Too many cards." in olga.get(url).text
    assert accept(dev, url, LOOSER).status_code == 403 and live().number == 1
    accept(olga, url, LOOSER)
    assert (live().author, live().note) == ("olga", "Proposed by dev. OK")
    assert live().content.thresholds.ask_risk == 0.7 and "proposes" not in olga.get("/").text


def test_a_proposed_policy_is_joined_with_what_went_live_since(both):
    dev, olga = both
    url = propose(dev, LOOSER)
    replay_and_apply(olga, DRAFT | {"max_refusals": 2})
    page = olga.get(url).context
    assert page["base"] == 2 and page["lines"] == [
        ("del", "ask_risk: 0.4"),
        ("add", "ask_risk: 0.7"),
    ]


def test_a_proposal_that_was_replaced_or_withdrawn_is_not_applied(both):
    dev, olga = both
    url = propose(dev, LOOSER)
    seen = LOOSER | {"apply": olga.get(url).context["fingerprint"]}
    propose(dev, DRAFT | {"ask_risk": 0.6})
    assert "was replaced" in olga.post(url, seen).text and live().number == 1
    decline = f"/agents/proposals/{ProposedChange.objects.get().pk}/decline/"
    assert "is closed" in dev.post(decline, follow=True).text
    assert "already decided" in olga.post(decline, follow=True).text
    assert not ProposalAnswer.objects.exists()


def test_the_author_is_told_what_became_of_a_proposal_until_they_dismiss_it(
    both, settings, mailoutbox, django_capture_on_commit_callbacks
):
    dev, olga = both
    settings.EMAIL_URL = "smtp://127.0.0.1"
    User.objects.filter(username="dev").update(email="dev@example.com")
    propose(dev, LOOSER)
    decline = f"/agents/proposals/{ProposedChange.objects.get().pk}/decline/"
    with django_capture_on_commit_callbacks(execute=True):
        olga.post(decline, {"reason": "Not <b>yet</b>"})
    (sent,) = mailoutbox
    assert sent.to == ["dev@example.com"] and "olga declined it: “Not <b>yet</b>”" in sent.body
    dismiss = f"/agents/answers/{ProposalAnswer.objects.get().pk}/dismiss/"
    olga.post(dismiss)
    for page in ("/runs/", "/policy/shop/", "/admin/"):
        assert "olga declined it: “Not &lt;b&gt;yet" in dev.get(page).text
        assert "declined" not in olga.get(page).text
    dev.post(dismiss)
    accept(olga, propose(dev, LOOSER), LOOSER)
    page = dev.get("/runs/").text
    assert "olga accepted it." in page and "declined" not in page


def test_a_developer_proposes_a_rollback_and_operators_are_mailed_once(
    both, settings, mailoutbox, django_capture_on_commit_callbacks
):
    dev, olga = both
    settings.EMAIL_URL = "smtp://127.0.0.1"
    for name in ("olga", "dev"):
        User.objects.filter(username=name).update(email=f"{name}@example.com")
    replay_and_apply(olga, DRAFT)
    assert "Propose the rollback" in dev.get("/policy/shop/versions/1/").text
    with django_capture_on_commit_callbacks(execute=True):
        for _ in range(2):
            dev.post("/policy/shop/versions/1/roll-back/", {"base": 2, "propose": ""})
    (mail,) = mailoutbox
    assert mail.to == ["olga@example.com"] and "dev proposes a change to the policy" in mail.body
    assert ("del", "rule: block pay") in olga.get(
        ProposedChange.objects.get().get_absolute_url()
    ).context["lines"]
