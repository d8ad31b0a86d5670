from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.utils import timezone

from gate.core.policy import Policy, Rule
from gate.core.quorum import Need, Quorum
from nace_review.accounts.actor import SYSTEM, actor_of
from nace_review.agents.models import Agent
from nace_review.audit.models import AuditEntry
from nace_review.ledger import decisions
from nace_review.ledger.models import Call, Decision
from nace_review.notifications.models import Channel, SlackCode, SlackLink, SlackMessage
from nace_review.policies.actions import set_policy
from tests.inbox.rows import waiting_run
from tests.notifications.slack_stand_in import buttons, submission, words
from tests.notifications.workspace import add_channel, code_of, wait_for_replies

TWO = {"needs": Quorum((Need(2),)).to_json()}


def status(call):
    return Call.objects.get(id=call.id).status


def via(call):
    entries = AuditEntry.objects.filter(subject=call.id).order_by("id")
    return [(each.kind, each.actor) for each in entries if '"via": "slack"' in each.data]


def test_a_linked_reviewer_approves_and_a_repeated_request_decides_nothing(space, slack):
    space.join("rita", "reviewer")
    call, message = space.hold()
    press = slack.press(message, "approve", "RITA")
    assert [space.send(press).status_code for _ in range(2)] == [200, 200]
    assert status(call) == "approved" and via(call) == [("call.approved", "rita")]
    assert "rita has already approved" in words(slack.private)
    assert "Approved by rita" in words(space.now(message))


@pytest.mark.parametrize("typed", ["Use the other account.", None])
def test_reject_asks_for_an_optional_message_that_the_agent_reads(space, typed):
    space.join("rita", "reviewer")
    call, message = space.hold()
    space.press(message, "reject", "RITA")
    assert status(call) == "pending"
    assert space.submit(typed, "RITA") == ""
    assert Call.objects.get(id=call.id).message == (typed or "")
    assert "already rejected" in space.submit(typed, "RITA")
    assert via(call) == [("call.rejected", "rita")]


def test_two_approvals_need_two_accounts_and_the_message_shows_the_first(space, slack):
    rita, _ = space.join("rita", "reviewer"), space.join("sam", "reviewer")
    call, message = space.hold(**TWO)
    space.press(message, "approve", "RITA2")
    space.submit(code_of(rita), "RITA2")
    assert space.press(message, "approve", "RITA") == ""
    assert all("already" in space.press(message, "approve", who) for who in ("RITA", "RITA2"))
    half = space.now(message)
    assert status(call) == "pending" and "Approved by rita. Waiting for" in words(half)
    space.press(half, "approve", "SAM")
    assert "Approved by rita and sam" in words(space.now(message))
    assert [actor for _, actor in via(call)] == ["rita", "sam"]


def test_a_button_from_before_an_edit_does_not_approve_the_edit(space, make_user):
    space.join("rita", "reviewer")
    call, message = space.hold(**TWO)
    rule = Rule(tool="pay", action="ask", approvers=2)
    set_policy(call.agent, Policy(rules=(rule,)), acting_user=SYSTEM)
    edit = Decision(type="edit", args={"to": "eve@example.com", "amount": 900})
    decisions.decide(call.id, edit, acting_user=actor_of(make_user("sam", "reviewer")))
    assert "has edited it" in space.press(message, "approve", "RITA")
    assert status(call) == "pending" and not buttons(space.now(message))


def test_a_slack_user_has_just_the_rights_that_the_account_has_now(space):
    rita = space.join("rita", "reviewer")
    space.join("olga", "operator"), space.join("finn", "reviewer", "finance")
    call, message = space.hold(run=waiting_run(starter=rita))
    assert "not a reviewer" in space.press(message, "approve", "OLGA")
    Agent.objects.update(forbid_self_approval=True)
    assert "someone else must approve" in space.press(message, "approve", "RITA")
    space.press(message, "reject", "RITA")
    call.agent.reviewer_groups.set(Group.objects.filter(name="finance"))
    assert "not a reviewer" in space.submit("No.", "RITA")
    User.objects.filter(username="finn").update(is_active=False)
    assert "deactivated" in space.press(message, "approve", "FINN")
    assert not Decision.objects.exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"warn": True},
        {"args": {"to": "ann\u202e@example.com"}},
        {"args": {"to": "\0\ud800"}},
        {"brief": {"images": ["d1"]}},
        {"args": {"body": "ann " * 600}},
        {"args": {"ann": list(range(40))}},
        {"name": "pay" * 2000},
    ],
)
def test_a_call_that_needs_its_card_has_only_a_link_and_takes_no_made_up_button(space, fields):
    space.join("rita", "reviewer")
    call, message = space.hold(**fields)
    assert not buttons(message) and f"/calls/{call.id}/" in words(message)
    assert "ann" not in words(message)
    value = str(SlackMessage.objects.get(call=call).id)
    for action in ("approve", "reject"):
        assert "only be decided on its card" in space.press(message, action, "RITA", value=value)
    assert status(call) == "pending"


def test_a_stale_button_or_dialog_is_refused_and_the_message_is_mended(space):
    space.join("rita", "reviewer")
    call, message = space.hold()
    space.press(message, "reject", "RITA")
    Call.objects.update(warn=True)
    assert "has a warning" in space.submit("No.", "RITA")
    assert "has a warning" in space.press(message, "approve", "RITA")
    assert status(call) == "pending" and not buttons(space.now(message))


def test_a_channel_that_is_switched_off_decides_nothing(space):
    space.join("rita", "reviewer")
    _, message = space.hold()
    Channel.objects.update(enabled=False)
    assert "switched off" in space.press(message, "approve", "RITA")


@pytest.mark.parametrize("signing", [{"secret": "0" * 32}, {"age": 330}, {"age": -330}])
def test_a_request_with_a_wrong_or_old_signature_is_refused(space, slack, signing):
    space.join("rita", "reviewer")
    call, message = space.hold()
    assert space.send(slack.press(message, "approve", "RITA"), **signing).status_code == 401
    assert status(call) == "pending"


@pytest.mark.parametrize(
    "change",
    [
        {"type": "shortcut"},
        {"actions": []},
        {"user": None},
        {"user": {"id": "U\0"}},
        {"channel": 1},
    ],
)
def test_a_malformed_payload_is_refused(space, slack, change):
    assert space.send(slack.press(space.hold()[1], "approve", "U1") | change).status_code == 400


def test_slack_has_its_answer_while_its_own_api_hangs(space, slack):
    _, message = space.hold()
    slack.open.clear()
    assert space.send(slack.press(message, "approve", "U1"), wait=False).status_code == 200
    assert not slack.dialogs
    slack.open.set()
    wait_for_replies()
    assert len(slack.dialogs) == 1


def test_a_dialog_that_did_not_open_is_explained_even_after_a_429(space, slack):
    _, message = space.hold()
    slack.faults += [(429, {"Retry-After": "0"}, "{}")] * 2
    assert "did not open" in space.press(message, "approve", "U1")


@pytest.mark.django_db(transaction=True)
def test_racing_presses_have_one_winner(space, slack):
    space.join("rita", "reviewer"), space.join("sam", "reviewer")
    call, message = space.hold()

    def press(member):
        space.send(slack.press(message, "approve", member), wait=False)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(press, ["RITA", "SAM"] * 2))
    wait_for_replies()
    assert len(via(call)) == 1 and len(slack.private) == 3


def test_an_unlinked_user_is_told_in_private_how_to_link(space, slack):
    call, message = space.hold()
    space.press(message, "approve", "U1")
    assert "/account/slack/" in str(slack.dialogs) and len(slack.messages) == 1
    assert status(call) == "pending"


def test_a_code_works_once_for_a_short_time_and_is_not_stored(space, make_user):
    rita = make_user("rita", "reviewer")
    call, message = space.hold()
    space.press(message, "approve", "U1")
    replaced, code = code_of(rita), code_of(rita)
    assert code not in str(list(SlackCode.objects.values()))
    assert all("wrong" in space.submit(each, "U1") for each in (replaced, "", None, "\0"))
    assert space.submit(f" {code} ", "U1") == "" and status(call) == "pending"
    assert "wrong" in space.submit(code, "U2")
    assert "already linked to rita" in space.submit(code_of(make_user("sam")), "U1")
    late = code_of(rita)
    SlackCode.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert "too old" in space.submit(late, "U2")
    assert SlackLink.objects.get().member == "U1"


def test_a_link_holds_for_one_workspace_and_one_signing_secret(space, slack, make_user):
    space.join("rita", "reviewer")
    other = {"secret": "f" * 32}
    add_channel(conversation="C02", **other)
    call, _ = space.hold()
    ours, theirs = sorted(slack.messages[-2:], key=lambda each: each["channel"])
    space.press(ours, "approve", "RITA", team="T02")
    space.send(slack.press(theirs, "approve", "RITA"), **other)
    assert [each["callback_id"] for each in slack.dialogs[-2:]] == ["link", "link"]
    space.send(submission(slack.dialogs[-1], code_of(make_user("sam", "reviewer")), "SAM"), **other)
    space.send(slack.press(ours, "approve", "SAM"), **other)
    assert "out of date" in words(slack.private) and status(call) == "pending"


@pytest.mark.parametrize("by", ["rita", "olga"])
def test_its_owner_or_an_operator_ends_a_link(space, client, make_user, by):
    users = {"rita": space.join("rita", "reviewer"), "olga": make_user("olga", "operator")}
    key = SlackLink.objects.get().id
    own, admins = f"/account/slack/{key}/unlink/", f"/admin/notifications/slacklink/{key}/delete/"
    client.force_login(users[by])
    assert ("RITA" in client.get("/account/slack/").text) == (by == "rita")
    client.post(own if by == "rita" else admins, {"post": "yes"})
    call, message = space.hold()
    space.press(message, "approve", "RITA")
    assert status(call) == "pending"
    logged = AuditEntry.objects.filter(kind__startswith="user.slack").order_by("id")
    assert [each.actor for each in logged] == ["rita", by]
