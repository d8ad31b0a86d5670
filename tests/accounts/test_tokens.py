import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from nace_review.accounts import actions, tokens
from nace_review.accounts.actor import SYSTEM, actor_of
from nace_review.accounts.models import Token
from nace_review.audit.models import AuditEntry
from nace_review.errors import Forbidden


@pytest.fixture
def ada(make_user):
    return make_user("ada", "reviewer", "finance")


@pytest.fixture
def secret(ada):
    return actions.create_token(user=ada, acting_user=SYSTEM)


def test_a_token_acts_as_its_user_with_their_present_roles(ada, secret):
    assert tokens.authenticate(secret) == actor_of(ada)
    actions.set_groups(ada, [], acting_user=SYSTEM)
    assert tokens.authenticate(secret).roles == set()


def test_the_secret_is_kept_nowhere(secret):
    assert secret[10:] not in str([*Token.objects.values(), *AuditEntry.objects.values()])


@pytest.mark.parametrize("wrong", ["", "nrt_", "\x00", "\ud800", "é" * 10_000])
def test_anything_else_is_nobody(secret, wrong):
    assert tokens.authenticate(wrong) is None


def test_a_token_stops_when_it_expires_is_revoked_or_its_user_is_switched_off(ada, secret):
    expired = actions.create_token(user=ada, expires_at=timezone.now(), acting_user=SYSTEM)
    revoked = actions.create_token(user=ada, acting_user=SYSTEM)
    actions.revoke_token(Token.objects.first(), acting_user=actor_of(ada))
    assert tokens.authenticate(expired) is tokens.authenticate(revoked) is None
    assert tokens.authenticate(secret)
    actions.update_user(ada, email="", is_active=False, acting_user=SYSTEM)
    assert tokens.authenticate(secret) is None


def test_last_use_is_written_at_most_once_a_minute(secret):
    tokens.authenticate(secret)
    first = Token.objects.get().last_used_at
    tokens.authenticate(secret)
    assert Token.objects.get().last_used_at == first
    Token.objects.update(last_used_at=first - timedelta(minutes=2))
    tokens.authenticate(secret)
    assert Token.objects.get().last_used_at > first


def test_the_page_shows_a_new_token_once_and_revokes_it(client, ada):
    client.force_login(ada)
    shown = client.post("/account/", {"name": "<b>laptop</b>", "days": 30}).text
    secret = re.search(r'id="secret">([^<]+)', shown)[1]
    assert tokens.authenticate(secret).name == "ada"
    later = client.get("/account/").text
    assert secret not in later
    assert "&lt;b&gt;laptop" in later
    for _ in range(2):
        client.post(f"/account/tokens/{Token.objects.get().pk}/revoke/")
    assert tokens.authenticate(secret) is None
    kinds = AuditEntry.objects.filter(actor="ada").order_by("id").values_list("kind", flat=True)
    assert list(kinds) == ["token.created", "token.revoked"]


def test_only_a_developer_gets_an_agents_token(client, make_user, ada):
    for user in (ada, make_user("dev", "developer")):
        client.force_login(user)
        client.post("/account/", {"name": "ci", "days": 0, "agent": "deploy-bot"})
    assert [token.holder for token in Token.objects.all()] == ["agent:deploy-bot", "ada"]


def test_nobody_creates_anothers_token_and_only_operators_revoke_it(client, make_user, ada, secret):
    operator = make_user("olga", "operator", "reviewer")
    with pytest.raises(Forbidden):
        actions.create_token(user=ada, acting_user=actor_of(operator))
    token = Token.objects.get()
    client.force_login(make_user("dev", "developer"))
    assert client.post(f"/account/tokens/{token.pk}/revoke/").status_code == 404
    client.force_login(operator)
    client.post("/admin/accounts/token/", {"action": "revoke", "_selected_action": token.pk})
    assert tokens.authenticate(secret) is None


def test_the_command_prints_the_token_alone(ada, capsys):
    call_command("tokens", "create", "--agent", "deploy-bot", "--days", "7")
    actor = tokens.authenticate(capsys.readouterr().out.removesuffix("\n"))
    assert (actor.agent, actor.id, actor.roles) == ("deploy-bot", None, set())
    with pytest.raises(CommandError, match="no user named 'bob'"):
        call_command("tokens", "create", "--user", "bob")


def test_only_the_bearer_scheme_carries_a_secret():
    headers = ["Bearer abc", "bearer  abc ", "Basic abc", "abc"]
    assert [tokens.bearer(header) for header in headers] == ["abc", "abc", "", ""]
