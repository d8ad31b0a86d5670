"""Stores this release's database, with two runs that wait: `python -m tests.releases.freeze`."""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import django

HERE = Path(__file__).parent


def release_stack(folder):
    from tests.support.stack import Stack

    return Stack(folder, agents_dir=HERE / "project", env={"PAYMENTS": folder / "payments"})


def rest(api, run):
    return api.get(f"/api/v1/runs/{run}/wait").json()


def approve(api, call):
    path = f"/api/v1/calls/{call['id']}/decision/wait"
    return api.post(path, json={"type": "approve"}).raise_for_status().json()


def freeze(folder):
    with release_stack(folder) as stack:
        api = stack.client("author", "developer", "reviewer")
        for agent in ("billing", "asker"):
            run = api.post("/api/v1/runs", json={"agent": agent, "input": "Go on."}).json()["id"]
            calls = rest(api, run)["calls"]
            first = next(call for call in calls if call["args"].get("payee") != "second")
            assert approve(api, first)["status"] == "waiting"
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
