import asyncio
from contextlib import AsyncExitStack

import pytest
from langgraph.store.memory import InMemoryStore

from gate.process.loading import GraphRequest
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.actions import syncing
from nace_review.agents.inputs import require_context
from nace_review.agents.models import Agent
from nace_review.errors import Invalid
from tests.agents.sources import PAYER


def opened(folder, **fields):
    """The request, after a graph was made for it."""
    request = GraphRequest({"configurable": {"thread_id": "t"}}, **fields)
    asyncio.run(folder.load().open(request, AsyncExitStack()))
    return request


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


@pytest.mark.parametrize(
    ("factory", "sessions"),
    [("def make(): return graph", []), ("def make(): yield graph", ["what its factory opened"])],
)
def test_only_a_factory_that_stays_open_counts_as_a_session(folder, factory, sessions):
    folder.write({"agent.py": PAYER + factory}, {"a": "agent:make"})
    assert (opened(folder).sessions, folder.load().from_factory) == (sessions, True)


def test_a_load_error_that_is_over_is_cleared_by_a_later_inspection(db, folder, in_process):
    folder.write({"agent.py": "raise ConnectionError"})
    (agent,) = actions.sync_agents(acting_user=SYSTEM).agents
    assert agent.load_error.startswith("ConnectionError")
    folder.write({"agent.py": PAYER})
    syncing._inspect_failed()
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
    opened(folder, store=store, context={"customer": "ann"})
    assert [item.key for item in store.search(("seen",))] == ["ann"]
    report = folder.describe()
    assert (report.error, len(report.tools), len(report.warnings)) == ("", tools, warnings)
    assert list(report.context_schema["properties"]) == ["customer"]


def test_a_factory_that_needs_a_context_is_not_started_without_one(db, folder, in_process):
    files = {"needs.py": PAYER + WITH_RUNTIME % "", "lax.py": PAYER + WITH_RUNTIME % " = 'any'"}
    folder.write(files, {"needs": "needs:make", "lax": "lax:make"})
    lax, needs = actions.sync_agents(acting_user=SYSTEM).agents
    require_context(lax, None)
    require_context(needs, {"customer": "ann"})
    with pytest.raises(Invalid) as refusal:
        require_context(needs, None)
    assert refusal.value.fields == {"context.customer": "This is required."}
