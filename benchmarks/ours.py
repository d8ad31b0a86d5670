"""Nace Review, as it is deployed, driven through its API."""

import time
from pathlib import Path

import httpx

from benchmarks.measure import cpu_seconds
from tests.support.stack import Stack

PROJECT = Path(__file__).parent / "project"
ASK, ALLOW = ({"rules": [{"tool": "*", "action": action}]} for action in ("ask", "allow"))
POLICIES = dict.fromkeys(("payer", "crowded", "looper"), ASK)
POLICIES |= {"free": ALLOW, "timer": {"read_only": ["pay"]}}
_SET_POLICIES = f"""
from gate import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.policies.actions import set_policy
from nace_review.agents.models import Agent
for slug, policy in {POLICIES!r}.items():
    set_policy(Agent.objects.get(slug=slug), Policy(**policy), acting_user=SYSTEM)
"""


class Ours:
    def __init__(self, folder, name, *, scaled=True, agent="payer", env=None):
        self.name, self.agent, self.lists = name, agent, name == "scaled"
        self.stack = Stack(folder, scaled=scaled, agents_dir=PROJECT, env=env, durable=True)

    def __enter__(self):
        self.stack.__enter__()
        self.stack.run("agents", "sync")
        self.stack.run("shell", "--command", _SET_POLICIES)
        self.token = self.stack.token("bench", "developer", "reviewer", "operator")
        return self

    def __exit__(self, *exception):
        self.stack.close()

    @property
    def worker(self):
        """The process that executes runs."""
        return (self.stack.workers or [self.stack.web])[0]

    def cpu(self):
        stack = self.stack
        pids = [process.pid for process in stack.processes]
        if stack.scaled:
            pids += [stack.postgres.pid(), stack.redis.process.pid]
        return cpu_seconds(pids)

    def client(self, number=0):
        """For `langgraph-sdk`. The routes of our own API are named in full."""
        url, headers = f"{self.stack.url}/langgraph", {"Authorization": f"Bearer {self.token}"}
        return httpx.AsyncClient(base_url=url, headers=headers, timeout=600, trust_env=False)

    @property
    def api(self):
        return f"{self.stack.url}/api/v1"

    @property
    def database_url(self):
        return self.stack.postgres.url

    async def start(self, client, agent, sent):
        started = await client.post(f"{self.api}/runs", json={"agent": agent, "input": sent})
        return started.raise_for_status().json()["id"]

    async def rest(self, client, path, body):
        """One request: it acts, then waits for the run to pause or end."""
        answer = await client.post(f"{self.api}{path}/wait?timeout=300", json=body)
        found = answer.raise_for_status().json()
        assert found["status"] in ("waiting", "succeeded"), found["error"]
        return found

    async def run(self, client, agent, sent):
        return await self.rest(client, "/runs", {"agent": agent, "input": sent})

    async def pause(self, client, sent="pay 1 1 0", agent=None):
        began = time.monotonic()
        found = await self.run(client, agent or self.agent, sent)
        return found["calls"][0], time.monotonic() - began

    async def resume(self, client, call):
        began = time.monotonic()
        found = await self.rest(client, f"/calls/{call['id']}/decision", {"type": "approve"})
        return float(found["output"]["messages"][-2]["content"]) - began

    async def approve(self, sdk, thread, stream, told):
        """When it was approved, and the stream that follows. Here that is the same one."""
        began, path = time.monotonic(), f"{self.api}/calls/{told['id']}/decision"
        (await sdk.http.client.post(path, json={"type": "approve"})).raise_for_status()
        return began, stream

    async def list_pending(self, client):
        found = await client.get(f"{self.api}/calls", params={"status": "pending", "limit": 25})
        return [call["args"] for call in found.json()["items"]]
