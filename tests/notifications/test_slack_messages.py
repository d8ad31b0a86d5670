import json
from datetime import timedelta

import pytest
from django.utils import timezone

from gate.core.policy import Policy
from gate.masking.masker import MASK
from nace_review.accounts.actor import SYSTEM, actor_of
from nace_review.ledger import assignments, decisions
from nace_review.ledger.models import Call, Decision
from nace_review.notifications import actions
from nace_review.notifications.models import Channel, Delivery, SlackMessage
from nace_review.policies.actions import set_policy
from nace_review.runs.actions import cancel_run
from tests.inbox.rows import ask, hold, waiting_run
from tests.notifications.slack_stand_in import buttons, parts, words

MARKUP = "<!channel> <@U01> <https://evil.example|pay> *b* `c` ``` :tada: @here &amp; evil.example"


def decide(call, user, kind, **fields):
    decisions.decide(call.id, Decision(type=kind, **fields), acting_user=actor_of(user))


def test_a_held_call_has_one_message_with_its_masked_arguments_and_two_buttons(space, slack):
    call, message = space.hold(args={"to": "ann@example.com", "pin": "hunter2"}, secret=["pay.pin"])
    space.work(), actions.forget_old(), space.work()
    assert len(slack.requests) == 1
    (listing,) = (p for p in parts(message) if p.get("type") == "rich_text_preformatted")
    assert json.loads(words(listing)) == {"to": "ann@example.com", "pin": MASK}
    assert list(buttons(message)) == ["approve", "reject"]
    assert f"/calls/{call.id}/|" in words(message) and "hunter2" not in str(message)


def test_what_an_agent_wrote_is_only_where_slack_parses_nothing(space, slack):
    call, message = space.hold(MARKUP, {MARKUP: MARKUP}, reason=MARKUP)
    assert words(message, "text").count(MARKUP) == 4
    cancel_run(call.run_id, acting_user=SYSTEM)
    space.work()
    for _, sent in slack.requests:
        parsed = sent["text"] + words(sent, "mrkdwn", "plain_text", "link")
        assert not any(each in parsed for each in MARKUP.split())
        assert (sent["parse"], sent["link_names"]) == ("none", False)
    assert message["unfurl_links"] is message["unfurl_media"] is False


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("approve", "Approved by rita"),
        ("reject", "Rejected by rita"),
        ("edit", "Edited and approved by rita"),
        ("expire", "Expired"),
        ("cancel", "Withdrawn"),
    ],
)
def test_the_message_says_how_the_call_ended_and_loses_its_buttons(space, make_user, ending, said):
    call, message = space.hold()
    if ending == "expire":
        Call.objects.update(deadline=timezone.now() - timedelta(hours=1))
        decisions.expire_overdue()
    elif ending == "cancel":
        cancel_run(call.run_id, acting_user=SYSTEM)
    else:
        edit = {"args": {"to": "bo@example.com", "amount": 1}} if ending == "edit" else {}
        decide(call, make_user("rita", "reviewer"), ending, message="For the agent", **edit)
    ended = space.now(message)
    assert said in words(ended) and not buttons(ended)
    assert "For the agent" not in str(ended)
    assert ("ann@example.com" in words(ended)) == (ending != "edit")
    space.work()
    assert [method for method, _ in space.slack.requests] == ["chat.postMessage", "chat.update"]


def test_a_channel_without_arguments_gets_none_and_no_buttons(space, slack):
    Channel.objects.update(with_arguments=False)
    call, message = space.hold(reason="It pays ann@example.com.")
    assert not buttons(message) and "does not show arguments" in words(message)
    cancel_run(call.run_id, acting_user=SYSTEM)
    space.work()
    assert "ann@" not in str(slack.requests)


@pytest.mark.parametrize("change", [{"with_arguments": False}, {"conversation": "C02"}])
def test_arguments_leave_a_message_that_the_setting_no_longer_covers(space, change):
    _, message = space.hold()
    Channel.objects.update(**change)
    assert "ann@" not in str(space.now(message)) and not buttons(space.now(message))


def test_an_argument_that_becomes_secret_is_masked_in_a_waiting_message(space):
    call, message = space.hold()
    set_policy(call.agent, Policy(secret=("pay.to",)), acting_user=SYSTEM)
    assert "ann@" not in str(space.now(message))


def test_a_hand_over_changes_the_message_and_is_announced(space, slack, make_user):
    call, message = space.hold()
    make_user("sam", "reviewer")
    rita = actor_of(make_user("rita", "reviewer"))
    assignments.hand_over(Call, call.id, acting_user=rita, user="sam")
    assert "With sam" in words(space.now(message)) and buttons(space.now(message))
    assert "For sam: billing wants to call pay" in words(slack.messages[1])


def test_a_burst_is_ten_messages_and_a_list_and_a_question_is_a_link(space, slack):
    run = waiting_run()
    for _ in range(25):
        hold(run=run)
    question = ask(run=run)
    space.work()
    assert [bool(buttons(each)) for each in slack.messages] == [True] * 10 + [False] * 2
    assert "15 calls waiting" in slack.messages[10]["text"]
    assert "amount" not in str(slack.messages[10])
    assert f"/interrupts/{question.id}/" in str(slack.messages[11])


def test_after_a_429_nothing_is_sent_until_its_time_and_nothing_is_lost(space, slack):
    slack.faults.append((429, {"retry-after": "120"}, '{"ok": false, "error": "ratelimited"}'))
    hold(), hold()
    before = timezone.now()
    space.work(), space.work()
    assert len(slack.requests) == 1
    pause = Channel.objects.get().paused_until - before
    assert timedelta(seconds=120) <= pause <= timezone.now() - before + timedelta(seconds=120)
    assert not Delivery.objects.filter(attempts__gt=0).exists()
    Channel.objects.update(paused_until=timezone.now())
    space.work()
    assert len(slack.messages) == 2


def test_a_failed_update_is_tried_again_and_shows_the_latest_state(space, slack):
    call, message = space.hold()
    slack.faults.append((503, {}, "<html>private</html>"))
    Channel.objects.update(with_arguments=False)
    space.work()
    assert Delivery.objects.get(state="waiting").error == "Slack answered 503."
    cancel_run(call.run_id, acting_user=SYSTEM)
    assert "Withdrawn" in words(space.now(message))


def test_a_message_that_someone_deleted_is_given_up(space, slack):
    call, _ = space.hold()
    slack.messages.clear()
    cancel_run(call.run_id, acting_user=SYSTEM)
    space.work()
    assert not SlackMessage.objects.exists() and not Delivery.objects.filter(state="waiting")


def test_a_call_decided_during_an_outage_is_not_posted_and_is_forgotten(space, slack):
    slack.faults.append((500, {}, ""))
    call = hold()
    space.work()
    cancel_run(call.run_id, acting_user=SYSTEM)
    space.work()
    assert not slack.messages
    Call.objects.update(decided_at=timezone.now() - actions.KEPT)
    actions.forget_old()
    assert not SlackMessage.objects.exists()
