import json

import pytest
from django.contrib.auth.models import Group, User

from nace_review.accounts import actions
from nace_review.accounts.actor import SYSTEM, actor_of
from nace_review.agents.actions import ensure_outside_agent
from nace_review.audit.models import AuditEntry


@pytest.fixture
def olga(client, make_user):
    """An operator who also reviews, and is no developer."""
    make_user("dev", "developer")
    user = make_user("olga", "operator", "reviewer")
    client.force_login(user)
    return user


def ids(*names):
    return [Group.objects.get(name=name).pk for name in names]


def change(client, user, *groups, **fields):
    form = {"groups": ids(*groups), "is_active": "on"} | fields
    return client.post(f"/admin/auth/user/{user.pk}/change/", form)


def test_an_operator_adds_a_person_and_changes_their_roles_on_the_record(client, olga):
    form = {"username": "rita", "groups": ids("reviewer")}
    assert "/accounts/reset/" in client.post("/admin/auth/user/add/", form, follow=True).text
    rita = User.objects.get(username="rita")
    change(client, rita, "operator", is_superuser="on", is_staff="on")
    rita.refresh_from_db()
    assert actor_of(rita).roles == {"operator"}
    entry = AuditEntry.objects.filter(kind="user.roles_changed").latest("id")
    assert (entry.actor, entry.subject) == ("olga", "user:rita")
    assert json.loads(entry.data) == {"added": ["operator"], "removed": ["reviewer"]}


def test_nobody_changes_their_own_roles_or_switches_themselves_off(client, olga):
    assert "valid choice" in change(client, olga, "operator", "reviewer", "developer").text
    change(client, olga, is_active="", email="other@review.example")
    olga.refresh_from_db()
    assert (actor_of(olga).roles, olga.email) == ({"operator", "reviewer"}, "")
    assert client.post(f"/admin/auth/user/{olga.pk}/delete/", {"post": "yes"}).status_code == 403
    assert not actor_of(olga).is_developer


def test_a_role_cannot_be_gained_through_a_second_account(client, olga, make_user):
    client.post("/admin/auth/user/add/", {"username": "puppet", "groups": ids("developer")})
    assert not User.objects.filter(username="puppet").exists()
    rita = make_user("rita")
    change(client, rita, "developer")
    assert not actor_of(rita).roles


@pytest.mark.parametrize("kind", [{}, {"is_active": False}, {"is_superuser": True}])
def test_a_role_cannot_be_gained_by_taking_over_a_colleague(client, olga, kind):
    User.objects.filter(username="dev").update(**kind)
    dev = User.objects.get(username="dev")
    if dev.is_superuser:
        dev.groups.clear()
    change(client, dev, email="olga@review.example")
    assert User.objects.filter(pk=dev.pk, email="", is_active=dev.is_active).exists()
    form = {"action": "issue_password_links", "_selected_action": dev.pk}
    assert client.post("/admin/auth/user/", form).status_code == 403


def test_no_group_is_renamed_and_none_in_use_is_deleted(client, olga):
    for name in ("finance", "spare"):
        client.post("/admin/auth/group/add/", {"name": name})
    finance, spare, role = ids("finance", "spare", "developer")
    ensure_outside_agent("bot", acting_user=SYSTEM).reviewer_groups.add(finance)
    assert client.post(f"/admin/auth/group/{spare}/change/", {"name": "x"}).status_code == 403
    codes = [
        client.post(f"/admin/auth/group/{pk}/delete/", {"post": "yes"}).status_code
        for pk in (role, finance, spare)
    ]
    assert codes == [403, 403, 302]


def test_a_developer_manages_no_accounts(client, olga, make_user):
    client.force_login(User.objects.get(username="dev"))
    assert client.get("/admin/").status_code == 200
    assert client.post("/admin/auth/user/add/", {"username": "puppet"}).status_code == 403
    assert change(client, make_user("rita"), "developer").status_code == 403


def test_deleting_a_user_keeps_their_history(client, olga, make_user):
    rita = make_user("rita", "reviewer")
    actions.create_token(user=rita, acting_user=actor_of(rita))
    client.post(f"/admin/auth/user/{rita.pk}/delete/", {"post": "yes"})
    assert not User.objects.filter(username="rita").exists()
    assert AuditEntry.objects.filter(actor="rita", kind="token.created").exists()
    assert AuditEntry.objects.filter(actor="olga", kind="user.deleted").exists()


def test_the_audit_log_is_read_only_even_for_a_superuser(admin_client, olga):
    page = f"/admin/audit/auditentry/{AuditEntry.objects.latest('id').pk}"
    assert admin_client.get(f"{page}/change/").status_code == 200
    for verb in ("change", "delete"):
        assert admin_client.post(f"{page}/{verb}/", {"post": "yes"}).status_code == 403


def test_a_superuser_holds_every_role_and_is_on_the_record(admin_user):
    assert actor_of(admin_user).roles == {"reviewer", "operator", "developer"}
    assert AuditEntry.objects.filter(kind="user.added", subject="user:admin").exists()


def test_a_plain_operator_puts_a_reviewer_in_a_group_and_switches_them_off(client, make_user):
    rita, boss = make_user("rita", "reviewer"), make_user("boss", "operator", "developer")
    client.force_login(make_user("otto", "operator"))
    finance = actions.add_group("finance", acting_user=SYSTEM)
    page = client.get(f"/admin/auth/user/{rita.pk}/change/").text
    assert "rita is a reviewer and you are not" in page
    for user in (rita, boss):
        change(client, user, "finance", is_active="")
        user.refresh_from_db()
    assert {group.name for group in rita.groups.all()} == {"reviewer", "finance"}
    assert (rita.is_active, boss.is_active) == (False, True)
    assert ">rita</a> (switched off)" in client.get(f"/admin/auth/group/{finance.pk}/change/").text


def test_a_lone_first_user_joins_a_group(client, make_user):
    ada = make_user("ada", "operator", "reviewer", "developer")
    client.force_login(ada)
    actions.add_group("finance", acting_user=SYSTEM)
    change(client, ada, "finance")
    assert actor_of(ada).group_names == {"operator", "reviewer", "developer", "finance"}


def test_a_person_with_no_role_is_not_sent_round_in_a_circle(client, make_user):
    client.force_login(make_user("newcomer"))
    page = client.get("/").text
    assert "Ask an operator" in page and "Go to the start page" not in page
