"""A form that is sent twice has one effect."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.test import Client

from nace_review.accounts.models import Token
from nace_review.notifications.models import Channel
from nace_review.server.resends import ALREADY_DONE
from tests.support.ledger import agent_with

CHANNEL = {"name": "Ops", "kind": "webhook", "url": "https://hooks.example.com/in"}


@pytest.fixture
def olga(client, make_user):
    client.force_login(make_user("olga", "operator"))
    return client


def filled_in(client, page, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(page).text)[1]
    return urlencode(fields | {"csrfmiddlewaretoken": token})


def send(client, page, form):
    return client.post(page, form, "application/x-www-form-urlencoded", follow=True)


def test_a_reload_makes_no_second_token_but_the_form_of_a_new_page_does(olga):
    form = filled_in(olga, "/account/", name="ci", days=30)
    assert send(olga, "/account/", form).context["secret"]
    again = send(olga, "/account/", form)
    assert ALREADY_DONE in again.text and Token.objects.count() == 1
    send(olga, "/account/", filled_in(olga, "/account/", name="ci", days=30))
    assert Token.objects.count() == 2


def test_a_reload_leaves_the_code_for_slack_as_it_was(olga):
    form = filled_in(olga, "/account/slack/")
    assert send(olga, "/account/slack/", form).context["code"]
    assert not send(olga, "/account/slack/", form).context["code"]


def test_a_second_rollback_is_no_failure_and_a_refused_one_is_refused_again(olga):
    agent_with()
    agent_with(max_refusals=9)
    page = "/policy/shop/versions/1/roll-back/"
    form, stale = (filled_in(olga, "/account/", base=2) for _ in range(2))
    assert "Version 3 is live" in send(olga, page, form).text
    assert ALREADY_DONE in send(olga, page, form).text
    for _ in range(2):
        assert "Nothing was applied" in send(olga, page, stale).text


@pytest.mark.django_db(transaction=True)
def test_clicks_that_arrive_together_add_one_channel(olga):
    page = "/admin/notifications/channel/add/"
    form = filled_in(olga, page, **CHANNEL, remind_minutes=0)

    def click(_):
        twin = Client()
        twin.cookies.update(olga.cookies)
        try:
            return send(twin, page, form).redirect_chain
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        first, *others = threads.map(click, range(3))
    assert Channel.objects.count() == 1 and others == [first, first]
