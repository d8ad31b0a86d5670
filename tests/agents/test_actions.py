import json

import pytest
from django.contrib.auth.models import Group

from gate.core.policy import Policy
from gate.errors import LoadError
from nace_review.accounts.actions import create_token
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.accounts.models import Token
from nace_review.accounts.roles import Role
from nace_review.agents import actions
from nace_review.agents.actions import syncing
from nace_review.agents.blueprint import Blueprint, McpServer
from nace_review.agents.models import Agent, AgentKind
from nace_review.audit.models import AuditEntry
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.policies.actions import set_policy
from tests.agents.sources import PAYER

pytestmark = pytest.mark.django_db
DEV, OLGA, RITA = (
    Actor(None, str(role), frozenset({role}))
    for role in (Role.DEVELOPER, Role.OPERATOR, Role.REVIEWER)
)
LOOSE, STRICT = (Policy(rules=[{"tool": "pay", "action": act}]) for act in ("allow", "block"))
URL = "http://127.0.0.1/mcp"  # never connected to


def blueprint(model="openai:small", **server):
    servers = [{"url": URL, "tools": ["pay", "look"], **server}]
    return Blueprint(models=[{"name": model}], servers=servers).model_dump(mode="json")


@pytest.fixture
def agent():
    return actions.register("shop", graph="a", forbid_self_approval=True, acting_user=DEV)


def test_a_developer_may_loosen_only_until_the_agent_has_run(agent, has_run):
    set_policy(agent, LOOSE, acting_user=DEV)
    set_policy(has_run(agent), STRICT, acting_user=DEV)
    with pytest.raises(Forbidden, match="removing the rule “block pay”"):
        set_policy(agent, LOOSE, acting_user=DEV)
    with pytest.raises(Forbidden):
        set_policy(agent, STRICT, acting_user=RITA)
    assert set_policy(agent, LOOSE, acting_user=OLGA).number == 4


@pytest.mark.parametrize("field", ["reviewer_groups", "forbid_self_approval", "graph", "enabled"])
def test_some_changes_to_a_live_agent_need_an_operator(agent, has_run, field):
    actions.update_agent(has_run(agent), enabled=False, acting_user=OLGA)
    values = {"reviewer_groups": [Group.objects.create(name="pals")], "graph": "b", "enabled": True}
    change = {field: values.get(field, False)}
    with pytest.raises(Forbidden):
        actions.update_agent(agent, acting_user=DEV, **change)
    assert not agent.reviewer_groups.exists()
    actions.update_agent(agent, acting_user=OLGA, **change)
    entry = AuditEntry.objects.latest("id")
    assert (entry.actor, entry.subject) == ("operator", "shop") and field in entry.kind + entry.data


def test_a_developer_may_undo_their_own_disabling(agent, has_run):
    actions.update_agent(has_run(agent), enabled=False, acting_user=DEV)
    assert actions.update_agent(agent, enabled=True, name="Shop", acting_user=DEV).enabled


def test_a_developer_may_narrow_a_live_agents_reach_but_not_widen_it(has_run, settings):
    settings.AGENT_SECRETS = ["SHOP_TOKEN"]
    agent = has_run(
        actions.register("m", kind=AgentKind.MADE, blueprint=blueprint(), acting_user=DEV)
    )
    for wider in ({"url": f"{URL}/2"}, {"tools": ["wipe"]}, {"secret": "SHOP_TOKEN"}):
        with pytest.raises(Forbidden):
            actions.update_agent(agent, blueprint=blueprint(**wider), acting_user=DEV)
    narrower = blueprint("openai:large", tools=["look"])
    assert actions.update_agent(agent, blueprint=narrower, acting_user=DEV).blueprint == narrower


@pytest.mark.parametrize("name", ["HOME", "NACE_REVIEW_DATABASE_URL", "NACE_API_KEY", "CRM"])
def test_only_a_permitted_variable_can_be_sent(settings, monkeypatch, name):
    settings.AGENT_SECRETS = ["NACE_REVIEW_DATABASE_URL", "NACE_API_KEY", "CRM@crm.test"]
    with pytest.raises(Invalid):
        actions.register(
            "m", kind=AgentKind.MADE, blueprint=blueprint(secret=name), acting_user=SYSTEM
        )
    with pytest.raises(LoadError):
        McpServer(url=URL, secret=name).headers({name: "value"})


def test_a_permitted_secret_goes_in_the_header_that_is_named(settings):
    settings.AGENT_SECRETS = ["CRM@127.0.0.1"]
    assert McpServer(url=URL, secret="CRM", header="X-Key").headers({"CRM": "value\n"}) == {
        "X-Key": "value"
    }


def test_deleting_keeps_history_and_is_no_way_round_a_policy(agent, has_run):
    group = Group.objects.create(name="finance")
    actions.update_agent(agent, reviewer_groups=[group], acting_user=DEV)
    set_policy(has_run(agent), STRICT, acting_user=OLGA)
    create_token(agent_slug="shop", acting_user=DEV)
    actions.remove_agent(agent, acting_user=DEV)
    assert not Agent.objects.exists() and (agent.runs.count(), agent.versions.count()) == (1, 2)
    assert (
        Token.objects.get().revoked_at and AuditEntry.objects.filter(kind="agent.deleted").exists()
    )
    again = actions.register("other-name", graph="a", acting_user=DEV)
    assert (again.live_policy, list(again.reviewer_groups.all())) == (STRICT, [group])
    with pytest.raises(Forbidden):
        set_policy(again, LOOSE, acting_user=DEV)


@pytest.mark.parametrize("slug", ["shop", "other-name"])
def test_registering_again_does_not_undo_an_operators_disabling(agent, has_run, slug):
    actions.update_agent(has_run(agent), enabled=False, acting_user=OLGA)
    actions.remove_agent(agent, acting_user=DEV)
    again = actions.register(slug, graph="a", acting_user=DEV)
    assert not again.enabled
    with pytest.raises(Forbidden, match="someone else disabled it"):
        actions.update_agent(again, enabled=True, acting_user=DEV)
    assert actions.update_agent(again, enabled=True, acting_user=OLGA).disabled_by == ""


def test_another_agent_on_the_same_server_is_no_way_round_a_policy(has_run, settings):
    def make(slug, **server):
        return actions.register(
            slug, kind=AgentKind.MADE, blueprint=blueprint(**server), acting_user=DEV
        )

    settings.AGENT_SECRETS = ["SHOP"]
    set_policy(has_run(make("first", secret="SHOP")), STRICT, acting_user=OLGA)
    twin = make("twin", secret="SHOP")
    assert twin.live_policy == STRICT
    with pytest.raises(Forbidden, match="first, which has the same tools, has called a tool"):
        set_policy(twin, LOOSE, acting_user=DEV)
    for respelt in ({"url": f"{URL}/?x"}, {"url": "http://localhost/mcp", "secret": "SHOP"}):
        with pytest.raises(Forbidden):
            make("respelt", **respelt)
    apart = make("apart", url=f"{URL}/elsewhere")
    assert set_policy(apart, LOOSE, acting_user=DEV).content == LOOSE
    with pytest.raises(Forbidden):
        actions.update_agent(apart, blueprint=twin.blueprint, acting_user=DEV)


def test_the_audit_log_has_a_servers_address_without_its_key():
    made = actions.register(
        "m", kind=AgentKind.MADE, blueprint=blueprint(url=f"{URL}?key=one"), acting_user=DEV
    )
    actions.update_agent(made, blueprint=blueprint(url=f"{URL}?key=two"), acting_user=DEV)
    logged = AuditEntry.objects.filter(kind__startswith="agent.").values_list("data", flat=True)
    assert [json.loads(each)["blueprint"] for each in logged] == [blueprint()] * 2
    assert Agent.objects.get().blueprint["servers"][0]["url"].endswith("key=two")


def test_a_hosted_agent_gets_no_token(agent):
    with pytest.raises(Conflict, match="runs on this server"):
        actions.create_agent_token("shop", acting_user=DEV)
    assert not Token.objects.exists()


def test_confirming_needs_an_operator_and_the_text_that_was_shown(agent, has_run):
    tool = has_run(agent).tools.create(name="pay", description="Pay.", from_server=True)
    with pytest.raises(Forbidden):
        actions.confirm_tools(agent, {"pay": tool.fingerprint}, acting_user=DEV)
    with pytest.raises(Conflict):
        actions.confirm_tools(agent, {"pay": "an earlier text"}, acting_user=OLGA)
    actions.confirm_tools(agent, {"pay": tool.fingerprint}, acting_user=OLGA)
    assert not Agent.objects.get().tools.get().awaits_confirmation


def test_sync_registers_each_key_once(folder, in_process):
    folder.write(
        {"agent.py": PAYER}, dict.fromkeys(["My_Shop", "a b", "a-b", "支付"], "agent:graph")
    )
    first = actions.sync_agents(acting_user=SYSTEM).agents
    assert len({agent.slug for agent in first}) == 4
    assert Agent.objects.get(slug="My_Shop").tools.count() == 2
    assert Agent.objects.get(slug="a-b").graph == "a-b"
    again = actions.sync_agents(acting_user=SYSTEM).agents
    assert again == first and again[0].updated_at > first[0].updated_at


def test_a_start_does_not_bring_back_a_deleted_agent_but_sync_does(folder, in_process, monkeypatch):
    folder.write({"agent.py": PAYER})
    monkeypatch.setattr(syncing, "_deploy_and_log", lambda agents: None)
    monkeypatch.setattr(syncing, "RETRY_SECONDS", ())
    actions.remove_agent(*actions.sync_agents(acting_user=SYSTEM).agents, acting_user=DEV)
    actions.sync_at_start(acting_user=SYSTEM)
    assert not Agent.objects.exists()
    assert [agent.slug for agent in actions.sync_agents(acting_user=SYSTEM).agents] == ["a"]
