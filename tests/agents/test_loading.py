import asyncio
import os

import pytest
from langgraph.store.memory import InMemoryStore

from gate.process.loading.factories import GraphRequest
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions, probe
from nace_review.agents.actions import inspections
from nace_review.agents.inputs import require_context
from nace_review.agents.loading import open_graph
from nace_review.agents.models import Agent
from nace_review.agents.project import enter_project
from nace_review.errors import Invalid
from tests.agents.sources import PAYER

ENVIRON = os.environ  # the real one, which children inherit
CONFIG = {"configurable": {"thread_id": "t"}}


async def load(agent, **request):
    async with open_graph(agent, GraphRequest(CONFIG, **request)) as graph:
        return graph


def test_a_failed_import_is_tried_again(folder):
    folder.write({"agent.py": "1 / 0"})
    assert folder.describe().error.startswith("ZeroDivisionError")
    folder.write({"agent.py": PAYER})
    assert folder.describe().error == ""


@pytest.mark.parametrize(
    "factory",
    [
        "def make(config): return graph",
        "Mine = type(graph)\ndef make() -> 'Mine': return graph",
        "def make(*, c: 'RunnableConfig' = None) -> 'CompiledStateGraph': return c and graph",
        "def make(model: str = 'x'): return graph.builder",
        "async def make(config: dict, runtime) -> 'Any': return runtime.access_context and graph",
        "import contextlib\n@contextlib.contextmanager\ndef make(): yield graph",
        "async def make(config): yield graph",
    ],
)
def test_each_form_of_factory_is_called(folder, factory):
    folder.write({"agent.py": PAYER + factory}, {"a": "agent:make"})
    report = folder.describe()
    assert (report.error, len(report.tools)) == ("", 2)


def test_an_agent_that_ends_its_process_stops_neither_the_others_nor_a_worker(db, folder):
    files = {"agent.py": f"print('noise')\n{PAYER}", "dies.py": "import os; os._exit(3)"}
    folder.write(files, {"dies": "./dies.py:graph", "well": "./agent.py:graph"})
    dies, well = actions.sync_agents(acting_user=SYSTEM)
    assert (well.load_error, well.tools.count()) == ("", 2)
    assert "ended the process, with status 3" in dies.load_error


def test_relative_folders_still_hold_once_the_project_is_entered(folder, monkeypatch):
    folder.write({"agent.py": PAYER})
    monkeypatch.chdir(folder.path.parent)
    monkeypatch.setattr(os, "environ", ENVIRON)
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "nace_review.settings")
    monkeypatch.setenv("NACE_REVIEW_AGENTS_DIR", folder.path.name)
    enter_project()
    ((_, report),) = probe.probe([Agent(graph="a")])
    assert report.error == ""
    monkeypatch.setenv("NACE_REVIEW_MAX_RUNS", "many")
    ((_, report),) = probe.probe([Agent(graph="a")])
    assert "did not start" in report.error and "MAX_RUNS must be" in report.error


def test_a_process_that_was_killed_once_is_no_fault_of_the_agent(folder):
    once = "import os\nif not os.path.exists('hit'): open('hit', 'w'); os.kill(os.getpid(), 9)\n"
    folder.write({"agent.py": once + PAYER})
    ((_, report),) = probe.probe([Agent(graph="a")])
    assert (report.error, (folder.path / "hit").exists()) == ("", True)


def test_a_load_error_that_is_over_is_cleared_by_a_later_inspection(db, folder, in_process):
    folder.write({"agent.py": "raise ConnectionError"})
    (agent,) = actions.sync_agents(acting_user=SYSTEM)
    assert agent.load_error.startswith("ConnectionError")
    folder.write({"agent.py": PAYER})
    inspections._inspect_failed()
    assert (Agent.objects.get().load_error, agent.tools.count()) == ("", 2)


WITH_RUNTIME = """
from dataclasses import dataclass
from langgraph_sdk.runtime import ServerRuntime

@dataclass
class Whose:
    customer: str%s

def make(runtime: ServerRuntime[Whose]):
    if run := runtime.execution_runtime:
        runtime.store.put(("seen",), run.context.customer, {})
    return create_agent(ScriptedChatModel(), [pay, look] if run else [look])
"""


@pytest.mark.parametrize(("default", "tools", "warnings"), [(" = 'any'", 2, 0), ("", 1, 1)])
def test_a_factory_gets_the_runs_store_and_its_context(folder, default, tools, warnings):
    folder.write({"agent.py": PAYER + WITH_RUNTIME % default}, {"a": "agent:make"})
    store = InMemoryStore()
    asyncio.run(load(Agent(graph="a"), store=store, context={"customer": "ann"}))
    assert [item.key for item in store.search(("seen",))] == ["ann"]
    report = folder.describe()
    assert (report.error, len(report.tools), len(report.warnings)) == ("", tools, warnings)
    assert list(report.context_schema["properties"]) == ["customer"]


def test_a_factory_that_needs_a_context_is_not_started_without_one(db, folder, in_process):
    files = {"needs.py": PAYER + WITH_RUNTIME % "", "lax.py": PAYER + WITH_RUNTIME % " = 'any'"}
    folder.write(files, {"needs": "needs:make", "lax": "lax:make"})
    lax, needs = actions.sync_agents(acting_user=SYSTEM)
    require_context(lax, None)
    require_context(needs, {"customer": "ann"})
    with pytest.raises(Invalid) as refusal:
        require_context(needs, None)
    assert refusal.value.fields == {"context.customer": "This is required."}


def test_no_tool_runs_while_an_agent_is_inspected(folder):
    source = PAYER.replace('"""Look."""', '"""Look."""; open("looked", "w")')
    folder.write({"agent.py": source + "look.invoke({'at': 'it'})"})
    ((_, report),) = probe.probe([Agent(graph="a")])
    assert "calls a tool as it loads" in report.error and not (folder.path / "looked").exists()


def test_an_agent_that_hangs_holds_up_no_other(folder, monkeypatch):
    files = {"agent.py": PAYER, "hangs.py": "import time; time.sleep(600)"}
    folder.write(files, {"hangs": "./hangs.py:graph", "well": "./agent.py:graph"})
    reports = probe.probe([Agent(graph="hangs"), Agent(graph="well")])
    agent, report = next(reports)
    assert (agent.graph, report.error) == ("well", "")
    monkeypatch.setattr(probe, "PATIENCE", 0)
    ((agent, report),) = reports
    assert agent.graph == "hangs" and "still loading" in report.error
