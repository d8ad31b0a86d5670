import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from nace_review.accounts import actions, tokens
from nace_review.accounts.actor import SYSTEM
from tests.accounts.test_sign_in import NEW, path_in
from tests.support.mail_server import mail_server

pytestmark = [pytest.mark.django_db, pytest.mark.filterwarnings("ignore:Session.login_data")]


@pytest.fixture(params=["smtp+tls", "smtp+ssl"])
def mailbox(request, tmp_path, settings, monkeypatch):
    with mail_server(tmp_path, settings, monkeypatch, request.param) as box:
        yield box


@pytest.fixture
def invited():
    return actions.add_user("ada", email="ada@example.com", acting_user=SYSTEM)


def ask(address="ada@example.com"):
    return Client().post("/accounts/forgot/", {"email": address}, follow=True).text


def link_for(user):
    return path_in(actions.issue_password_link(user, acting_user=SYSTEM))


def works(link):
    return "Save the password" in Client().get(link, follow=True).text


def test_an_invited_person_gets_a_link_on_the_retry_after_a_refused_message(mailbox, invited):
    first = link_for(invited)
    mailbox.refusals.append("451 Try later")
    ask()
    assert works(first) and not mailbox.received
    ask()
    (mail,) = mailbox.received
    assert works(path_in(mail.get_content())) and not works(first)


def test_a_mail_server_that_fails_is_reported_whatever_the_address(mailbox, invited, settings):
    settings.EMAIL_HOST_PASSWORD = "wrong"
    for address in ("ada@example.com", "nobody@example.com"):
        assert "can’t be reached" in ask(address)


def test_someone_who_uses_single_sign_on_is_mailed_no_link(invited, settings, mailoutbox):
    settings.EMAIL_URL = "smtp://127.0.0.1"
    User.objects.update(last_login=timezone.now())
    assert "on its way" in ask() and not mailoutbox


def test_only_the_newest_link_works(invited):
    assert [works(link) for link in (link_for(invited), link_for(invited))] == [False, True]


def test_a_reset_revokes_tokens_and_says_so_but_a_first_password_does_not(client, invited):
    secret = actions.create_token(user=invited, acting_user=SYSTEM)
    for revokes in (False, True):
        form = client.get(link_for(User.objects.get())).url
        assert ("revokes your 1 API token" in client.get(form).text) == revokes
        client.post(form, NEW)
        assert (tokens.authenticate(secret) is None) == revokes
