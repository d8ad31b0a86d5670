import io
import re

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from nace_review.accounts import demo
from nace_review.accounts.actor import actor_of
from nace_review.audit.models import AuditEntry
from nace_review.errors import Invalid
from tests.support.stack import PASSWORD

NEW = {"new_password1": "a-fresh-passphrase", "new_password2": "a-fresh-passphrase"}


def sign_in(client, name, password, **extra):
    return client.post("/accounts/login/", {"username": name, "password": password}, **extra)


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def path_in(text):
    return re.search(r"https?://[^/]+(/\S+)", text)[1]


def test_five_wrong_passwords_lock_that_name_out_from_that_address(client, make_user, settings):
    settings.AXES_ENABLED = True
    make_user("ada")
    make_user("bob")
    codes = [sign_in(client, "ada", "wrong").status_code for _ in range(5)]
    assert codes == [200, 200, 200, 200, 429]
    assert "Too many attempts" in sign_in(client, "ada", PASSWORD).text
    assert not is_signed_in(client)
    assert sign_in(Client(), "ada", PASSWORD, REMOTE_ADDR="127.0.0.2").status_code == 302
    assert sign_in(Client(), "bob", PASSWORD).status_code == 302


@pytest.mark.parametrize("name", ["a\x00b", "x" * 1000, "<script>"])
def test_an_odd_name_is_only_a_failed_sign_in(client, db, settings, name):
    settings.AXES_ENABLED = True
    response = sign_in(client, name, "wrong")
    assert response.status_code == 200
    assert "<script>" not in response.text


def test_sign_in_does_not_lead_to_another_site(client, make_user):
    make_user("ada")
    assert sign_in(client, "ada", PASSWORD, QUERY_STRING="next=//example.invalid/").url == "/"


def test_changing_a_password_needs_the_old_one_and_ends_other_sessions(client, make_user):
    other, ada = Client(), make_user("ada")
    for each in (client, other):
        each.force_login(ada)
    assert client.post("/account/password/", NEW | {"old_password": "no"}).status_code == 200
    assert is_signed_in(other)
    client.post("/account/password/", NEW | {"old_password": PASSWORD})
    assert is_signed_in(client)
    assert not is_signed_in(other)
    assert AuditEntry.objects.filter(kind="user.password_set", actor="ada").count() == 1


def test_a_reset_is_mailed_once_with_the_public_address(client, make_user, settings, mailoutbox):
    settings.EMAIL_URL, settings.PUBLIC_URL = "smtp://127.0.0.1", "https://review.example"
    make_user("ada")
    User.objects.update(email="ada@review.example")
    for address in ("ada@review.example", "ADA@review.example", "nobody@review.example"):
        assert client.post("/accounts/forgot/", {"email": address}).status_code == 302
    (mail,) = mailoutbox
    assert "https://review.example/accounts/reset/" in mail.body
    client.post(client.get(path_in(mail.body)).url, NEW)
    assert sign_in(Client(), "ada", NEW["new_password1"]).status_code == 302


def test_without_mail_the_reset_page_says_whom_to_ask(client, db):
    assert "Ask an operator" in client.get("/accounts/forgot/").text


def test_a_user_added_with_no_terminal_has_no_password_until_their_link_is_used(client, db, capsys):
    call_command("users", "add", "ada", "--role", "reviewer", "--role", "operator")
    assert actor_of(User.objects.get()).roles == {"reviewer", "operator"}
    assert not User.objects.get().has_usable_password()
    link = path_in(capsys.readouterr().out)
    client.post(client.get(link).url, NEW)
    assert is_signed_in(client)
    assert "no longer works" in Client().get(link).text


def test_a_password_from_standard_input_is_checked(db, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"password\n{PASSWORD}\r\n"))
    with pytest.raises(Invalid, match="too common"):
        call_command("users", "add", "ada", "--password-stdin")
    call_command("users", "add", "ada", "--password-stdin")
    assert User.objects.get().check_password(PASSWORD)


@pytest.mark.parametrize(
    "name, cause",
    [
        ("ADA", "already"),
        ("System", "reserved"),
        ("gate", "reserved"),
        ("agent:x", "valid"),
        ("", "blank"),
        ("\udc80", "valid"),
    ],
)
def test_a_name_that_could_pass_for_another_is_refused(make_user, name, cause):
    make_user("ada")
    with pytest.raises(Invalid, match=cause):
        call_command("users", "add", name)


def test_the_demo_link_works_once_and_its_password_depends_on_the_secret_key(client, db, settings):
    printed = "\n".join(demo.ways_in())
    password = re.search(r"Password: +(\S+)", printed)[1]
    assert client.get(path_in(printed)).url == "/"
    assert is_signed_in(client)
    assert Client().get(path_in(printed)).url == "/accounts/login/"
    assert sign_in(Client(), "demo", password).status_code == 302
    assert password in "\n".join(demo.ways_in())
    User.objects.all().delete()
    settings.SECRET_KEY = "another installation's"
    assert password not in "\n".join(demo.ways_in())
