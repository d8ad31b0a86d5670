import re

import pytest
from standardwebhooks import Webhook

from nace_review.audit.models import Entry
from nace_review.notifications.models import Channel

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
    seen = failed + refused + operator.get(page).text + str(list(Entry.objects.values()))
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
