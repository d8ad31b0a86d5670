"""Drives the agent in project/ on a running stack."""

from pathlib import Path

from tests.support.programs import wait_for
from tests.support.stack import Stack


def payer_stack(folder, env=None, **options):
    env = {"PAYMENTS": folder / "payments"} | (env or {})
    return Stack(folder, agents_dir=Path(__file__).parent / "project", env=env, **options)


def paid(stack):
    path = Path(stack.env["PAYMENTS"])
    return path.read_text().splitlines() if path.exists() else []


def reach(api, run, status):
    def arrived():
        found = api.get(f"/api/v1/runs/{run}").json()
        assert found["status"] != "failed", found["error"]
        return found["status"] == status

    wait_for(arrived, what=status)


def hold(api, payee):
    """Start a run, and return its call once the run waits."""
    run = api.post("/api/v1/runs", json={"agent": "payer", "input": payee}).json()["id"]
    reach(api, run, "waiting")
    return api.get("/api/v1/calls", params={"run": run}).json()["items"][0]


def approve(api, call):
    api.post(f"/api/v1/calls/{call['id']}/decision", json={"type": "approve"}).raise_for_status()
    reach(api, call["run"], "succeeded")
