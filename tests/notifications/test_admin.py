import re
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from standardwebhooks import Webhook

from nace_review import db
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register, remove_agent
from nace_review.audit.models import AuditEntry
from nace_review.notifications import actions
from nace_review.notifications.models import Channel
from tests.notifications import slack_stand_in
from tests.support.mail_server import mail_server

LIST = "/admin/notifications/channel/"
FORM = {"name": "hook", "kind": "webhook", "enabled": "on", "on_wait": "on", "remind_minutes": 60}


@pytest.fixture
def operator(client, make_user):
    client.force_login(make_user("olga", "operator"))
    return client


def test_an_operator_adds_a_webhook_sees_its_secret_once_and_tests_it(operator, receiver):
    url = f"http://{receiver.address}/token-in-path"
    added = operator.post(f"{LIST}add/", FORM | {"url": url}, follow=True)
    secret = re.search(r"whsec_[\w+/=]+", added.text)[0]
    page = f"{LIST}{Channel.objects.get().id}/change/"
    assert operator.post(page, FORM | {"name": "renamed"}).status_code == 302
    test = {"action": "send_test", "_selected_action": Channel.objects.get().id}
    assert "the test was sent" in operator.post(LIST, test, follow=True).text
    (got,) = receiver.received
    assert Webhook(secret).verify(got.body, got.headers)["type"] == "test"
    receiver.statuses.append(404)
    failed = operator.post(LIST, test, follow=True).text
    assert "answered 404" in failed
    refused = operator.post(page, FORM | {"name": "", "url": url, "secret": secret}).text
    seen = failed + refused + operator.get(page).text + str(list(AuditEntry.objects.values()))
    assert "token-in-path" not in seen and secret not in seen
    operator.post(page.replace("change", "delete"), {"post": "yes"})
    assert not Channel.objects.exists()


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"url": ""}, "url"),
        ({"url": "ftp://receiver.invalid"}, "url"),
        ({"url": "http://[::"}, "url"),
        ({"url": "http://receiver.invalid", "secret": "short"}, "secret"),
        ({"kind": "apprise", "url": "nonsense://x"}, "url"),
        ({"kind": "apprise", "url": "json://receiver.invalid?Template=card.json"}, "url"),
    ],
)
def test_a_bad_channel_is_refused_at_its_field(operator, change, field):
    refused = operator.post(f"{LIST}add/", FORM | change)
    assert list(refused.context["adminform"].form.errors) == [field]


def test_a_developer_may_not_see_or_add_channels(client, make_user):
    client.force_login(make_user("dev", "developer", "reviewer"))
    pages = [LIST, f"{LIST}add/", "/admin/notifications/delivery/"]
    assert {client.get(page).status_code for page in pages} == {403}


def stored():
    (row,) = db.query("SELECT url, secret FROM notifications_channel")
    return row["url"] + row["secret"]


@pytest.fixture
def channel(operator, receiver):
    operator.post(f"{LIST}add/", FORM | {"url": f"http://{receiver.address}/token-in-path"})
    return Channel.objects.get()


def try_out(operator, channel):
    test = {"action": "send_test", "_selected_action": channel.id}
    return operator.post(LIST, test, follow=True).text


def test_an_address_and_a_secret_are_stored_encrypted_also_those_of_an_older_release(channel):
    assert "token-in-path" not in stored() and channel.secret not in stored()
    db.query("UPDATE notifications_channel SET url = %s, secret = %s", [channel.url, "whsec_old"])
    migration = import_module("nace_review.notifications.migrations.0002_encrypt_channels")
    migration.encrypt_rows(apps, None)
    assert "token-in-path" not in stored() and "whsec_old" not in stored()
    assert Channel.objects.values_list("url", "secret").get() == (channel.url, "whsec_old")


def test_under_another_key_a_channel_says_so_and_loses_nothing(operator, channel, settings):
    old, settings.SECRET_KEY = settings.SECRET_KEY, "another key"
    operator.force_login(User.objects.get(username="olga"))
    assert "saved under another secret key" in operator.get(LIST).text
    assert "the test was sent" not in try_out(operator, channel)
    assert operator.post(f"{LIST}{channel.id}/change/", FORM | {"name": "new"}).status_code == 302
    actions.renew_encryption()

    settings.SECRET_KEY_FALLBACKS = [old]
    assert "the test was sent" in try_out(operator, channel)
    actions.renew_encryption()
    settings.SECRET_KEY_FALLBACKS = []
    assert Channel.objects.values_list("url", "secret").get() == (channel.url, channel.secret)


def test_a_channel_whose_key_is_lost_works_once_its_address_is_given(operator, channel, settings):
    settings.SECRET_KEY = "another key"
    operator.force_login(User.objects.get(username="olga"))
    saved = operator.post(f"{LIST}{channel.id}/change/", FORM | {"url": channel.url}, follow=True)
    assert "Copy the signing secret" in saved.text
    assert "the test was sent" in try_out(operator, channel)


def test_a_channel_stays_with_its_deleted_agent_when_it_is_saved(operator, channel):
    agent = register("shop", acting_user=SYSTEM)
    Channel.objects.update(agent=agent)
    remove_agent(agent, acting_user=SYSTEM)
    page = f"{LIST}{channel.id}/change/"
    assert f'<option value="{agent.id}" selected>shop (deleted)<' in operator.get(page).text
    assert operator.post(page, FORM | {"agent": agent.id}).status_code == 302
    assert Channel.objects.get().agent_id == agent.id
    assert "shop" not in operator.get(f"{LIST}add/").text


SLACK = FORM | {
    "kind": "slack",
    "url": slack_stand_in.TOKEN,
    "secret": slack_stand_in.SECRET,
    "conversation": slack_stand_in.ROOM,
}


def test_an_operator_adds_a_slack_app_whose_secrets_are_never_stored_or_shown(operator, slack):
    added = operator.post(f"{LIST}add/", SLACK, follow=True).text
    assert "no buttons until" in added
    channel = Channel.objects.get()
    page, kept = f"{LIST}{channel.id}/change/", SLACK | {"url": "", "secret": ""}
    assert operator.post(page, kept).status_code == 302
    assert "the test was sent" in try_out(operator, channel)
    assert "This channel works" in slack_stand_in.words(slack.messages)
    slack.rooms.clear()
    failed = try_out(operator, channel)
    assert "channel_not_found" in failed and "invite the app" in failed
    seen = added + failed + operator.get(page).text + str(list(AuditEntry.objects.values()))
    assert not any(SLACK[name] in seen + stored() for name in ("url", "secret"))
    operator.post(page, kept | {"kind": "webhook", "url": "http://receiver.invalid"})
    assert Channel.objects.get().secret.startswith("whsec_")


@pytest.mark.parametrize(
    "change", [{"url": ""}, {"url": "xoxp-1"}, {"secret": ""}, {"conversation": "#approvals"}]
)
def test_a_bad_slack_app_is_refused_at_its_field(operator, change):
    refused = operator.post(f"{LIST}add/", SLACK | change)
    assert list(refused.context["adminform"].form.errors) == list(change)


def test_a_channel_whose_test_failed_says_so_in_the_list(operator, receiver):
    operator.post(f"{LIST}add/", FORM | {"url": f"http://{receiver.address}/"})
    test = {"action": "send_test", "_selected_action": Channel.objects.get().id}
    receiver.statuses += [200, 404]
    for said in ("Sent.", "Failed. The receiver answered 404."):
        operator.post(LIST, test, follow=True)
        page = operator.get(LIST).text
        assert said in page and "icon-yes" not in page


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_plain_mail_address_uses_the_mail_server(operator, tmp_path, settings, monkeypatch):
    form = FORM | {"kind": "apprise", "url": "team@example.com"}
    assert "Set NACE_REVIEW_EMAIL_URL" in operator.post(f"{LIST}add/", form).text
    with mail_server(tmp_path, settings, monkeypatch) as box:
        operator.post(f"{LIST}add/", form)
        actions.send_test(Channel.objects.get(), acting_user=SYSTEM)
    (mail,) = box.received
    assert (mail["To"], mail["Subject"]) == ("team@example.com", "Nace Review: a test")


def test_a_refused_form_asks_for_its_secrets_again_and_gives_slacks_request_url(operator):
    refused = operator.post(f"{LIST}add/", SLACK | {"conversation": "#general"}).text
    assert refused.count("Enter it again.") == 2 and "/slack/actions/" in refused
