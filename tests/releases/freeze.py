"""Stores this release's database: `python -m tests.releases.freeze`. Two of its runs wait."""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import django

HERE = Path(__file__).parent
CHAT = "00000000-0000-4000-8000-000000000001"


def release_stack(folder):
    from tests.support.stack import Stack

    return Stack(folder, agents_dir=HERE / "project", env={"PAYMENTS": folder / "payments"})


def rest(api, run):
    return api.get(f"/api/v1/runs/{run}/wait").json()


def approve(api, call):
    path = f"/api/v1/calls/{call['id']}/decision/wait"
    return api.post(path, json={"type": "approve"}).raise_for_status().json()


def chat(api):
    """One more turn, as a client of the Agent Server. Gives all the answers so far."""
    said = {"messages": [{"role": "user", "content": "Go on."}]}
    run = {"assistant_id": "counter", "input": said, "if_not_exists": "create"}
    return answers(api.post(f"/langgraph/threads/{CHAT}/runs/wait", json=run).json())


def answers(values):
    return [each["content"] for each in values["messages"][1::2]]


def freeze(folder):
    with release_stack(folder) as stack:
        api = stack.client("author", "developer", "reviewer")
        for agent in ("billing", "asker"):
            run = api.post("/api/v1/runs", json={"agent": agent, "input": "Go on."}).json()["id"]
            calls = rest(api, run)["calls"]
            first = next(call for call in calls if call["args"].get("payee") != "second")
            assert approve(api, first)["status"] == "waiting"
        assert [len(chat(api)) for _ in range(8)][-1] == 8  # long enough to be stored in parts
        stack.web.stop()
        with stack.postgres.in_use():
            stack.sql("DELETE FROM accounts_token")
            stack.sql("UPDATE ledger_call SET deadline = '9000-01-01' WHERE status = 'pending'")
            stack.run("backup", HERE / f"{version('nace-review')}.dump")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    with tempfile.TemporaryDirectory() as scratch:
        freeze(Path(scratch))
