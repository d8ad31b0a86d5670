"""Several projects, and what becomes of their agents when the list changes."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from gate.errors import LoadError
from gate.process.report import Report
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.actions import deploys
from nace_review.agents.folders import project_folders, project_of
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from tests.agents.test_admin import ADD, page_of, save

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def nothing_is_loaded(monkeypatch):
    def report(agent):
        try:
            launch_of(agent)
        except LoadError as error:
            return Report(str(error))
        return Report(version="abc")

    monkeypatch.setattr(deploys, "reports_on", lambda agents, _: [(a, report(a)) for a in agents])


@pytest.fixture
def project(tmp_path):
    def make(name, /, *keys, **more):
        (tmp_path / name).mkdir(parents=True)
        graphs = dict.fromkeys(keys or ["agent"], "./agent.py:graph")
        (tmp_path / name / "langgraph.json").write_text(json.dumps({"graphs": graphs, **more}))
        return tmp_path / name

    return make


@pytest.fixture
def sync(settings):
    def sync(*folders):
        settings.AGENTS_DIRS = list(folders)
        agents = actions.sync_agents(acting_user=SYSTEM).agents
        return {agent.slug: agent.project for agent in agents}

    return sync


def from_an_earlier_release(*keys):
    return [actions.register(key, graph=key, acting_user=SYSTEM) for key in keys]


def test_a_folder_stands_for_its_projects_and_each_is_named_once(project, settings, tmp_path):
    shop, crm, *_ = map(project, ["all/shop", "all/crm", "all/.old", "all/shop/inner"])
    other = project("more/shop")
    (tmp_path / "link").symlink_to(crm)
    settings.AGENTS_DIRS = [tmp_path / "all", other, tmp_path / "link"]
    assert project_folders() == {"crm": crm, "all/shop": shop, "more/shop": other}


def test_a_later_project_with_the_same_key_takes_nothing_from_the_first(project, sync, has_run):
    (agent,) = from_an_earlier_release("agent")
    shop, crm = project("shop"), project("crm")
    assert sync(shop) == {"agent": "shop"}
    actions.update_agent(has_run(agent), enabled=False, acting_user=SYSTEM)
    assert sync(crm, shop) == {"agent": "shop", "crm-agent": "crm"}
    assert project_of(Agent.objects.get(pk=agent.pk)).folder == shop
    assert Agent.objects.get(slug="crm-agent").enabled


def test_the_only_project_may_be_renamed_and_joined_by_others(project, sync):
    assert sync(project("agents", "agent", "refunds")) == {"agent": "agents", "refunds": "agents"}
    moved = sync(project("crm"), project("shop", "agent", "refunds"))
    assert moved == {"agent": "shop", "refunds": "shop", "crm-agent": "crm"}


def test_a_worker_may_have_the_only_project_under_another_name(project, sync, settings):
    sync(project("shop"))
    settings.AGENTS_DIRS = [project("app")]
    assert project_of(Agent.objects.get()).folder.name == "app"


def test_an_agent_whose_project_has_gone_never_runs_anothers_graph(project, sync):
    shop, crm = project("shop"), project("crm")
    sync(shop, crm)
    assert sync(crm, project("new")) == {"agent": "shop", "crm-agent": "crm", "new-agent": "new"}
    sync(crm)
    assert "does not list its project, shop" in Agent.objects.get(slug="agent").load_error
    sync(shop, crm)
    assert Agent.objects.get(slug="agent").load_error == ""


def test_in_doubt_a_person_chooses_the_project(project, sync, client, make_user, has_run):
    agent = has_run(*from_an_earlier_release("agent"))
    folders = project("crm"), project("shop")
    assert sync(*folders) == {"agent": ""}
    client.force_login(make_user("dev", "developer"))
    assert "crm and shop each have a graph" in client.get(page_of(agent)).text
    assert "already registered" in save(client, ADD, graph="shop: agent", slug="twin")
    assert "operator role is needed" in save(client, page_of(agent), graph="shop: agent")
    client.force_login(make_user("olga", "operator"))
    assert "Project&nbsp;<code>shop</code>" in save(client, page_of(agent), graph="shop: agent")
    assert sync(*folders) == {"agent": "shop", "crm-agent": "crm"}


def test_a_project_that_cannot_be_read_stops_no_other(project, settings):
    settings.AGENTS_DIRS = [project("broken"), project("shop")]
    (settings.AGENTS_DIRS[0] / "langgraph.json").write_text("{")
    said = io.StringIO()
    with pytest.raises(CommandError, match=r"broken/langgraph\.json is not JSON"):
        call_command("agents", "sync", stdout=said)
    call_command("agents", "list", stdout=said)
    assert "# shop\nagent: loads." in said.getvalue()
    assert said.getvalue().split()[-5:] == ["agent", "shop", "agent", "abc", "loads"]


def test_an_agent_without_code_keeps_the_env_of_the_project_that_was_alone(project, sync):
    made = {"kind": "made", "blueprint": {"models": [{"name": "openai:small"}]}}
    actions.register("made", acting_user=SYSTEM, **made)
    shop = project("shop", env={"OPENAI_API_KEY": "the shop's"})
    sync(shop)
    sync(project("crm", env={"OPENAI_API_KEY": "another"}), shop)
    assert launch_of(Agent.objects.get(slug="made"))[0].env == {"OPENAI_API_KEY": "the shop's"}


def test_an_env_file_cannot_be_a_link_into_the_data_folder(project, sync, settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"
    settings.DATA_DIR.mkdir()
    (settings.DATA_DIR / "private").write_text("A=b")
    shop = project("shop", env=".env")
    (shop / ".env").symlink_to(settings.DATA_DIR / "private")
    sync(shop)
    assert "a file of the server's own" in Agent.objects.get().load_error


def names():
    return dict(Agent.objects.values_list("slug", "name"))


def test_a_graph_whose_key_says_nothing_is_named_after_its_project(project, sync):
    mounted, broken = project("agents", "main"), project("app", "bot")
    (mounted / "pyproject.toml").write_text('[project]\nname = "billing"')
    (broken / "pyproject.toml").write_text("project = [")
    own = project("checkout", name="Help desk")
    sync(project("shop", "agent", "refunds"), own, project("crm", "graph", "app"), mounted, broken)
    assert names() == {
        "agent": "shop",
        "refunds": "refunds",
        "checkout-agent": "Help desk",
        "graph": "graph (crm)",
        "app": "app (crm)",
        "main": "billing",
        "bot": "bot",
    }


def test_an_upgrade_names_such_an_agent_once_and_a_chosen_name_stays(project, sync):
    agent, graph = from_an_earlier_release("agent", "graph")
    actions.update_agent(graph, name="Billing", acting_user=SYSTEM)
    sync(shop := project("shop", "agent", "graph"))
    assert names() == {"agent": "agent (shop)", "graph": "Billing"}
    actions.update_agent(agent, name="agent", acting_user=SYSTEM)
    sync(shop)
    assert names()["agent"] == "agent"
