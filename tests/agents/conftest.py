import asyncio
import json
import sys
from contextlib import AsyncExitStack
from dataclasses import asdict

import pytest

from gate.errors import LoadError
from gate.process.loading import GraphRequest, load
from gate.process.loading.describing import describe
from gate.process.report import Report
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import deploys
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.agents.reports import read_report
from nace_review.runs.models import Run, Thread
from tests.inbox.rows import hold


def report_here(agent, connect=False):
    try:
        _, source = launch_of(agent)
    except LoadError as error:
        return Report(str(error))
    return read_report(json.loads(json.dumps(asdict(asyncio.run(describe(source, connect))))))


class Folder:
    """An agents folder, whose code is loaded in the test's own process."""

    def __init__(self, path):
        self.path = path

    def write(self, files, graphs=None, **more):
        document = {"graphs": graphs or {"a": "./agent.py:graph"}, **more}
        for name, text in {"langgraph.json": json.dumps(document), **files}.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def agent(self, key="a"):
        return Agent(slug=key, project=self.path.name, graph=key)

    def describe(self, key="a"):
        return report_here(self.agent(key))

    def load(self, key="a"):
        return load(launch_of(self.agent(key))[1])

    def invoke(self, sent, key="a"):
        async def invoke():
            async with AsyncExitStack() as stack:
                request = GraphRequest({"configurable": {"thread_id": "t"}})
                return await (await self.load(key).open(request, stack)).ainvoke(sent)

        return asyncio.run(invoke())


@pytest.fixture
def folder(tmp_path, settings, monkeypatch):
    settings.AGENTS_DIRS = [tmp_path]
    monkeypatch.setattr(sys, "path", [*sys.path])
    known = set(sys.modules)
    yield Folder(tmp_path)
    for name in set(sys.modules) - known:
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
            del sys.modules[name]


@pytest.fixture
def in_process(monkeypatch):
    """Inspects without the second or two that a process of their own takes."""
    monkeypatch.setattr(
        deploys,
        "reports_on",
        lambda agents, connect: [(each, report_here(each, connect)) for each in agents],
    )


@pytest.fixture
def has_run(db):
    def mark(agent):
        thread = Thread.objects.create(id=f"thread-{agent.pk}", agent=agent)
        run = Run.objects.create(
            agent=agent, thread=thread, status="succeeded", started_by=SYSTEM.name
        )
        hold(run=run, status="expired")
        return agent

    return mark
