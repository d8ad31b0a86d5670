import asyncio
import sys

import pytest

from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions, probe
from nace_review.agents.loading import open_graph
from nace_review.agents.models import Agent
from nace_review.agents.project import LoadError
from tests.agents.sources import PAYER

CONFIG = {"configurable": {"thread_id": "t"}}


async def load(agent):
    async with open_graph(agent, CONFIG) as graph:
        return graph


def test_a_slow_import_blocks_no_loop_and_outlives_a_cancelled_run(folder):
    files = {"latch.py": "import threading; gate = threading.Event(); imports = []"}
    waits = "import latch; latch.imports.append(1); assert latch.gate.wait(30)\n"
    folder.write({**files, "agent.py": waits + PAYER})

    async def two_runs():
        first, second = (asyncio.create_task(load(Agent(graph="a"))) for _ in range(2))
        while not getattr(sys.modules.get("latch"), "imports", None):
            await asyncio.sleep(0.01)
        first.cancel()
        sys.modules["latch"].gate.set()
        return await second

    assert asyncio.run(two_runs()) is asyncio.run(load(Agent(graph="a")))
    assert sys.modules["latch"].imports == [1]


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
    with pytest.raises(LoadError, match="ended the process, with status 3"):
        asyncio.run(load(dies))


def test_no_tool_runs_while_an_agent_is_surveyed(folder):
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
