"""Picking an MCP server's tools, mending its address, and proposing a change to an operator."""

from types import SimpleNamespace

import pytest
from django.test import Client
from langchain_core.tools import StructuredTool

from gate.process.loading import made
from gate.testing import ScriptedChatModel
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.blueprint import Blueprint
from nace_review.agents.models import Agent, ProposedChange
from tests.agents.test_admin import filled, page_of
from tests.inbox.rows import waiting_run

FIRST, SECOND = "http://127.0.0.1:1/mcp", "http://127.0.0.1:2/mcp"


@pytest.fixture
def shop(make_user, in_process, folder, monkeypatch):
    async def tools_at(*_):
        names = ("pay", "balance", "refund")
        return {n: StructuredTool.from_function(lambda: "", name=n, description=n) for n in names}

    monkeypatch.setattr(made, "tools_at", tools_at)
    monkeypatch.setattr(made, "chat_model", lambda name: ScriptedChatModel([]))
    folder.write({})
    blueprint = {"models": [{"name": "small"}], "servers": [{"url": FIRST, "tools": ["pay"]}]}
    blueprint = Blueprint(**blueprint).model_dump(mode="json")
    agent = actions.register("shop", kind="made", blueprint=blueprint, acting_user=SYSTEM)
    actions.inspect([agent])
    dev, olga = Client(), Client()
    dev.force_login(make_user("dev", "developer"))
    olga.force_login(make_user("olga", "operator"))
    return SimpleNamespace(agent=agent, page=page_of(agent), dev=dev, olga=olga)


def save(client, page, **changes):
    return client.post(page, filled(client, page, **changes), follow=True)


def address():
    return Agent.objects.get().blueprint["servers"][0]["url"]


def test_tools_are_ticked_and_one_that_is_unticked_is_no_longer_listed_or_counted(shop):
    assert 'type="checkbox" name="server-0-tools" value="refund"' in shop.dev.get(shop.page).text
    saved = save(shop.dev, shop.page, **{"server-0-tools": ["balance", "refund"]})
    assert [tool.name for tool, _ in saved.context["tools"]] == ["balance", "refund"]
    assert shop.dev.get("/agents/").context["agents"][0].tool_count == 2


def test_a_run_that_made_no_call_leaves_the_developer_free_to_mend_an_address(shop):
    waiting_run("shop")
    assert (
        "until this agent first calls" in save(shop.dev, shop.page, **{"server-0-url": SECOND}).text
    )
    assert address() == SECOND


def test_a_developer_proposes_a_change_and_only_an_operator_accepts_it(shop, has_run):
    has_run(shop.agent)
    change = {"server-0-url": SECOND}
    assert "Propose it to an operator" in save(shop.dev, shop.page, **change).text
    save(shop.dev, shop.page, **change, propose="")
    accept = {"accept": ProposedChange.objects.get().pk}
    assert shop.dev.post(shop.page, accept).status_code == 403
    assert "Change proposed" in shop.olga.get("/agents/").text
    (proposal,) = shop.olga.get(shop.page).context["proposals"]
    assert list(proposal.changes()) == [("Server 1: MCP server", FIRST, SECOND)]
    assert address() == FIRST
    shop.olga.post(shop.page, accept)
    assert address() == SECOND and not ProposedChange.objects.exists()


@pytest.mark.parametrize(
    "later", [{"name": "Renamed"}, {"server-0-url": SECOND + "2", "propose": ""}]
)
def test_a_proposal_is_not_accepted_after_it_or_the_agent_has_changed(shop, has_run, later):
    has_run(shop.agent)
    save(shop.dev, shop.page, **{"server-0-url": SECOND}, propose="")
    accept = {"accept": ProposedChange.objects.get().pk}
    save(shop.dev, shop.page, **later)
    shop.olga.post(shop.page, accept)
    assert address() == FIRST and ProposedChange.objects.exists()
