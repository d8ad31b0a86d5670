from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from tests.support.programs import wait_for
from tests.support.stack import Stack

PROJECT = Path(__file__).parent / "project"


class Reviewer:
    def __init__(self, stack):
        self.api = stack.client("rita", "reviewer")

    def calls(self, thread_id, **filters):
        runs = self.api.get("/api/v1/runs", params={"thread_id": thread_id}).json()["items"]
        pages = (
            self.api.get("/api/v1/calls", params={"run": run["id"], **filters}) for run in runs
        )
        return sorted(
            (call for page in pages for call in page.json()["items"]), key=lambda c: c["id"]
        )

    def card(self, thread_id):
        return wait_for(lambda: self.calls(thread_id, status="pending"), what="a card")[0]

    def decide(self, thread_id, type="approve", **decision):
        path = f"/api/v1/calls/{self.card(thread_id)['id']}/decision"
        self.api.post(path, json={"type": type, **decision}).raise_for_status()

    def fates(self, thread_id):
        return [(call["status"], call["execution"]) for call in self.calls(thread_id)]


def sdk(stack, name="dev", role="developer"):
    return get_sync_client(
        url=f"{stack.url}/langgraph", api_key=stack.token(name, role), timeout=30
    )


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def texts(values):
    return [message["content"] for message in values["messages"]]


def until(stream, wanted):
    """Reads up to the first part that is wanted."""
    parts = []
    for part in stream:
        parts.append(part)
        if wanted(part):
            return parts
    raise AssertionError(parts)


def is_review(part):
    return part.event == "custom" and part.data.get("type") == "nace_review"


def started(folder, **options):
    with Stack(folder, agents_dir=PROJECT, **options) as stack:
        stack.run("policy", "apply", PROJECT / "policy.yaml")
        yield stack


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    yield from started(
        tmp_path_factory.mktemp("agent_server"), env={"NACE_REVIEW_LOG_LEVEL": "debug"}
    )


@pytest.fixture
def client(stack):
    with sdk(stack) as client:
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def rita(stack):
    return Reviewer(stack)
