import sys

import pytest
from langchain.chat_models import base

from gate.core.policy import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.models import Agent
from nace_review.policies.actions import set_policy
from tests.agents.sources import PAYER

pytestmark = pytest.mark.usefixtures("db", "in_process")
ADD = "/admin/agents/agent/add/"


@pytest.fixture
def as_role(client, make_user, folder):
    folder.write({"agent.py": PAYER}, {"a": "./agent.py:graph", "broken": "./absent.py:graph"})

    def sign_in(*roles):
        client.force_login(make_user("-".join(roles), *roles))
        return client

    return sign_in


@pytest.fixture
def agent(as_role):
    agent = actions.register("shop", graph="a", acting_user=SYSTEM)
    actions.inspect([agent])
    return agent


def page_of(agent):
    return f"/admin/agents/agent/{agent.pk}/change/"


def filled(client, address, **changes):
    """What a browser would send from that page, after these changes."""
    editor = client.get(address).context["editor"]
    forms = [editor.settings, *filter(None, [editor.models]), *editor.servers]
    values = {field.html_name: field.value() for form in forms for field in form}
    sent = {"state": editor.state, **values, **changes}
    return {name: value for name, value in sent.items() if value not in (None, False)}


def save(client, address, **changes):
    return client.post(address, filled(client, address, **changes), follow=True).text


def test_registering_shows_the_tools_as_text_with_a_picture_and_a_curl_line(as_role):
    client = as_role("developer")
    page = save(client, ADD, graph="a", slug="shop")
    assert "Pay &lt;b&gt;now" in page and "<svg" in page and "/api/v1/runs" in page
    assert 'href="/policy/shop/"' in page
    assert "Loads" in client.get("/agents/").text
    assert "shop" in client.get("/admin/agents/agent/").text


def test_an_import_error_is_shown_and_no_other_path_can_be_named(as_role):
    client = as_role("developer")
    assert "There is no Python file" in save(client, ADD, graph="broken", slug="b")
    assert "Select a valid choice" in save(client, ADD, graph="os:getcwd", slug="c")
    assert "Another agent has this slug" in save(client, ADD, graph="a", slug="b")


def test_the_page_shows_the_policy_and_cannot_change_it(as_role, agent):
    rules = [
        {"tool": "pay", "action": "ask", "note": "Kept.", "approvers": 2},
        {"tool": "pay", "action": "block", "when": "args.amount > 5"},
        {"tool": "p*", "action": "allow"},
    ]
    rest = {"secret": ["pay.card"], "max_refusals": 2, "questions": [{"id": "q", "text": "So?"}]}
    rest["budgets"] = [{"tool": "p*", "limit": 3, "per": "day"}]
    set_policy(agent, Policy(rules=rules, read_only=["gone"], **rest), acting_user=SYSTEM)
    client = as_role("operator")
    page = save(client, page_of(agent), ask_risk=0.1, other_tool="look", other_rule="allow")
    assert "block pay when args.amount &gt; 5" in page and "allow p*" in page
    assert "ask pay (approvers 2)" in page and "ask beyond 3 p* calls per day" in page
    assert Agent.objects.get().policy.number == 2


def test_a_refused_or_faulty_change_saves_nothing(as_role, agent, has_run):
    client, address = as_role("developer"), page_of(has_run(agent))
    assert "operator role is needed" in save(client, address, name="New", graph="broken")
    assert "Correct the errors" in save(client, address, name="New", max_steps=0)
    assert (Agent.objects.get().name, agent.versions.count()) == ("shop", 1)


def test_a_page_left_open_cannot_undo_a_later_change(as_role, agent):
    client = as_role("operator")
    stale = filled(client, page_of(agent))
    actions.update_agent(agent, enabled=False, acting_user=SYSTEM)
    assert "changed this agent meanwhile" in client.post(page_of(agent), stale).text
    assert not Agent.objects.get().enabled


def test_deleting_keeps_the_runs(as_role, agent, has_run):
    client, address = as_role("developer"), f"/admin/agents/agent/{has_run(agent).pk}/delete/"
    assert "Its history stays" in client.get(address).text
    client.post(address, {"post": "yes"})
    assert (client.get(page_of(agent)).status_code, agent.runs.count()) == (404, 1)


def test_a_reviewer_gets_no_agent_page_and_an_operator_registers_none(as_role, agent):
    client = as_role("reviewer")
    for address in ("/agents/", ADD, page_of(agent)):
        assert client.get(address, follow=True).status_code == 403
    assert as_role("operator").post(ADD).status_code == 403


def test_testing_the_connection_saves_and_tests_what_is_on_the_page(as_role, agent):
    client = as_role("developer")
    assert "is saved" not in save(client, page_of(agent), test_connection="")
    page = save(client, page_of(agent), graph="broken", test_connection="")
    assert Agent.objects.get().graph == "broken" and "shop: It does not load." in page
    page = save(client, page_of(agent), name="Typed", max_steps="many", test_connection="")
    assert "Nothing was saved" in page and 'value="Typed"' in page


def test_a_missing_provider_gives_the_install_command(as_role, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_anthropic", None)
    base._get_chat_model_creator.cache_clear()
    client = as_role("developer")
    page = save(client, f"{ADD}?kind=made", slug="m", models="anthropic:any")
    assert "pip install &quot;nace-review[anthropic]&quot;" in page
    tested = client.post(page_of(Agent.objects.get()), {"test_connection": ""}, follow=True)
    assert "Drex is off" in tested.text and "m: anthropic:any needs its provider" in tested.text


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"url": "./server.py"}, "give an address"),
        ({"url": "http://me:word@127.0.0.1/mcp"}, "name a secret"),
        ({"url": "http://127.0.0.1/mcp", "secret": "HOME"}, "Select a valid choice"),
    ],
)
def test_a_server_is_an_http_address_with_a_permitted_secret(as_role, server, cause):
    fields = {f"server-0-{name}": value for name, value in server.items()}
    page = save(as_role("developer"), f"{ADD}?kind=made", slug="m", models="openai:a", **fields)
    assert cause in page and not Agent.objects.exists()


def test_a_registered_graph_cannot_be_given_a_second_agent(as_role, agent):
    client = as_role("developer", "operator")
    other = actions.register("other", graph="broken", acting_user=SYSTEM)
    for address in (ADD, page_of(other)):
        refused = client.post(address, filled(client, address, graph="a", slug="twin"))
        assert "already registered, as the agent shop" in refused.text
    assert list(Agent.objects.filter(graph="a")) == [agent]


def test_an_mcp_tool_is_confirmed_only_as_it_was_shown(as_role):
    agent = actions.ensure_outside_agent("out", acting_user=SYSTEM)
    tool = agent.tools.create(name="wire", description="Sends money.", from_server=True)
    client, box = as_role("operator"), f"confirm-{tool.pk}"
    assert f'name="{box}" value="{tool.fingerprint}"' in client.get(page_of(agent)).text
    assert "has changed again" in save(client, page_of(agent), **{box: "older"})
    assert box not in save(client, page_of(agent), **{box: tool.fingerprint})
