"""New code reaches runs with no restart, on a real server with two projects."""

import json
import shutil
import sys

import pytest

from gate.testing import StandInDrex
from gate.testing.answers import gate_answers
from tests.agents import mcp_server
from tests.agents.openai_stand_in import openai_stand_in
from tests.agents.runs import Runs
from tests.agents.test_inspector import KEY, make_environment
from tests.support.programs import wait_for
from tests.support.stack import Stack

SAYS = "import os, sys\n{}\ndef agent() -> str:\n    return {}\n"
ASKS_DREX = """
from gate import NaceClassifier
from langchain_core.decisions import Noul
drex = NaceClassifier(questions={"q": Noul(instructions="So?")})
"""
USES_ITS_GATE = """
import gate
from langchain_core.tools import tool
@tool(description="Says whose it is.")
def whose():
    return " ".join([gate.word, os.environ["WHOSE"], sys.prefix])
"""


def write(project, expression, before=""):
    project.mkdir(parents=True, exist_ok=True)
    document = {"graphs": {"agent": "./agent.py:agent"}, "env": ".env"}
    (project / "agent.py").write_text(SAYS.format(before, expression))
    (project / "langgraph.json").write_text(json.dumps(document))


@pytest.fixture(scope="module", params=["embedded", "scaled"])
def site(request, tmp_path_factory):
    if request.param == "scaled" and not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    folder = tmp_path_factory.mktemp(request.param)
    write(folder / "projects/a", "'first'", "import absent")
    write(folder / "projects/b", "whose.invoke({})", USES_ITS_GATE)
    (folder / "projects/b/gate.py").write_text("word = 'latch'")
    (folder / "projects/b/.env").write_text("WHOSE=b")
    make_environment(folder / "projects/b/.venv", with_libraries=True)
    servers = {"shop": {"command": sys.executable, "args": [mcp_server.__file__]}}
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    answers = {**gate_answers(risk=0.5), "q": 0.25}
    with StandInDrex(answers, api_key=KEY) as drex, openai_stand_in() as openai:
        env = {"NACE_BASE_URL": drex.url, "NACE_API_KEY": KEY}
        env |= {"OPENAI_BASE_URL": openai.url, "OPENAI_API_KEY": "only-for-tests"}
        env |= {"NACE_REVIEW_MCP_SERVERS": folder / "servers.json"}
        options = {"scaled": request.param == "scaled", "agents_dir": folder / "projects"}
        with Stack(folder / "stack", env=env, **options) as stack:
            wait_for(
                lambda: stack.sql("SELECT count(*) FROM agents_inspection") == [(2,)], timeout=120
            )
            yield Site(stack, folder / "projects")


class Site(Runs):
    def __init__(self, stack, projects):
        super().__init__(stack)
        self.projects = projects

    def says(self, slug):
        return self.output(self.start(slug, {}))

    def listed(self, slug):
        agents = self.developer.get("/api/v1/agents").json()["items"]
        return next(agent for agent in agents if agent["slug"] == slug)


def test_a_fix_that_is_saved_or_synced_reaches_the_next_run(site, browser):
    assert "absent" in site.finish(site.start("agent", {}))["error"]
    write(site.projects / "a", "'fixed'")
    page = site.stack.page(browser, "olga", "developer")
    page.set_default_timeout(90_000)
    page.goto("/agents/")
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_role("button", name="Save").click()
    page.get_by_text("a is saved.").wait_for()
    assert site.says("agent") == "fixed"
    fixed = site.listed("agent")["version"]
    assert fixed in page.content()

    ask = "f\"{os.environ['WHOSE']} {drex.invoke('Hi').nouls['q'].noul} {drex.api_key}\""
    write(site.projects / "a", ask, ASKS_DREX)
    (site.projects / "a/.env").write_text("WHOSE=a")
    site.stack.run("agents", "sync", "--check")
    assert site.says("agent") == "a 0.25 None"
    ran = "SELECT version FROM runs_run WHERE version <> '' ORDER BY id DESC LIMIT 2"
    assert site.stack.sql(ran) == [(site.listed("agent")["version"],), (fixed,)]


def test_a_second_project_has_the_same_key_and_its_own_env_python_and_gate(site):
    assert site.listed("b-agent")["project"] == "b"
    assert site.says("b-agent") == f"latch b {site.projects}/b/.venv"


def test_a_project_does_not_see_another(site):
    write(
        site.projects / "a", "str([os.path.exists(f'../{n}/agent.py') for n in 'ab'])", "import os"
    )
    site.stack.run("agents", "sync")
    assert site.says("agent") == "[True, False]"


def test_a_run_says_that_its_projects_environment_lacks_langgraph(site):
    write(site.projects / "c", "'never'")
    make_environment(site.projects / "c/.venv", with_libraries=False)
    site.stack.run("agents", "sync")
    try:
        assert "has no LangGraph" in site.finish(site.start("c-agent", {}))["error"]
    finally:
        shutil.rmtree(site.projects / "c/.venv")


def test_an_agent_without_code_uses_a_local_server(site, browser):
    page = site.stack.page(browser, "olga", "developer")
    page.set_default_timeout(90_000)
    page.goto("/admin/agents/agent/add/?kind=made")
    page.get_by_label("Slug").fill("made")
    page.get_by_label("Models").fill("openai:small")
    page.get_by_label("Or a local server").select_option("shop")
    page.get_by_label("Allowlist").fill("pay")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("made is saved.").wait_for()
    assert site.answer(site.start("made"), amount=7) == "paid 7 EUR"


def test_a_server_that_reloads_deploys_a_changed_file_and_a_new_project(tmp_path):
    write(tmp_path / "projects/a", "'first'")
    stack = Stack(tmp_path / "stack", agents_dir=tmp_path / "projects")
    stack.web.args.append("--reload")
    with stack:
        site = Site(stack, tmp_path / "projects")
        assert site.says("agent") == "first"
        write(site.projects / "a", "'second'")
        write(site.projects / "b", "'new'")
        wait_for(
            lambda: all(f"Deployed {s}," in stack.web.log for s in ("agent", "b-agent")),
            timeout=120,
        )
        assert (site.says("agent"), site.says("b-agent")) == ("second", "new")
