"""Runs and decisions through the API of a real server."""

from tests.support.programs import wait_for


class Runs:
    def __init__(self, stack):
        self.stack = stack
        self.developer = stack.client("dev", "developer")
        self.reviewer = stack.client("rita", "reviewer")

    def post(self, agent, sent="Pay 5.", **more):
        return self.developer.post("/api/v1/runs", json={"agent": agent, "input": sent, **more})

    def start(self, *args, **more):
        response = self.post(*args, **more)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def finish(self, run_id, **edited):
        """Approves each call, or edits those that take these arguments. Gives the run."""

        def ended():
            for call in self.calls(run_id, status="pending"):
                edits = edited and edited.keys() <= call["args"].keys()
                decision = {"type": "edit", "args": edited} if edits else {"type": "approve"}
                decided = self.reviewer.post(f"/api/v1/calls/{call['id']}/decision", json=decision)
                assert decided.status_code == 200, decided.text
            run = self.developer.get(f"/api/v1/runs/{run_id}").json()
            return run["status"] in ("succeeded", "failed") and run

        return wait_for(ended, what=f"run {run_id}")

    def output(self, run_id, **edited):
        run = self.finish(run_id, **edited)
        assert run["status"] == "succeeded", run["error"]
        return run["output"]

    def answer(self, run_id, **edited):
        return self.output(run_id, **edited)["messages"][-1]["content"]

    def calls(self, run_id, **filters):
        return self.reviewer.get("/api/v1/calls", params={"run": run_id, **filters}).json()["items"]

    def statuses(self, run_id):
        return {call["name"]: call["status"] for call in self.calls(run_id)}
