import asyncio
import json
import os
import sys

import pytest

from gate.process.loading.factories import GraphRequest
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import loading
from nace_review.agents.actions import inspections
from nace_review.agents.models import Agent
from nace_review.agents.prober import report_on
from nace_review.runs.models import Run, Thread


class Folder:
    """An agents folder, whose code is loaded in the test's own process."""

    def __init__(self, path):
        self.path = path

    def write(self, files, graphs=None, **more):
        document = {"graphs": graphs or {"a": "./agent.py:graph"}, **more}
        for name, text in {"langgraph.json": json.dumps(document), **files}.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def describe(self, key="a"):
        return report_on(Agent(graph=key))

    def invoke(self, sent, key="a"):
        async def invoke():
            config = {"configurable": {"thread_id": "t"}}
            async with loading.open_graph(Agent(graph=key), GraphRequest(config)) as graph:
                return await graph.ainvoke(sent)

        return asyncio.run(invoke())


@pytest.fixture
def folder(tmp_path, settings, monkeypatch):
    settings.AGENTS_DIR = tmp_path
    monkeypatch.setattr(sys, "path", [each for each in sys.path if not each.endswith("example")])
    monkeypatch.setattr(os, "environ", dict(os.environ))
    known = set(sys.modules)
    yield Folder(tmp_path)
    for name in set(sys.modules) - known:
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
            del sys.modules[name]


@pytest.fixture
def in_process(monkeypatch):
    """Inspects without the second or two that a process of their own takes."""
    monkeypatch.setattr(
        inspections,
        "probe",
        lambda agents, connect: [(each, report_on(each, connect)) for each in agents],
    )


@pytest.fixture
def has_run(db):
    def mark(agent):
        thread = Thread.objects.create(id=f"thread-{agent.pk}", agent=agent)
        Run.objects.create(agent=agent, thread=thread, status="succeeded", started_by=SYSTEM.name)
        return agent

    return mark
