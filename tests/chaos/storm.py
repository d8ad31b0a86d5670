"""Runs with racing reviewers, while processes are killed and Redis and Postgres are restarted.

    python -m tests.chaos.storm [--runs 1000] [--faults 60] [--seed 1] [--sabotage]

The verdict rests on two things that the product does not write: the file to which the tools
append, and the answers that the reviewers got over HTTP. The seed fixes the faults, the pauses
between them and each reviewer's choices; it can't fix the order in which processes are scheduled.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
import redis

from gate.process import tree
from tests.support.stack import Stack

AGENTS = ("payer", "batcher")
REVIEWERS = {"rita": "finance", "omar": "finance", "lena": "leads"}
FAULTS = (
    "kill worker",
    "kill web",
    "empty Redis",
    "kill worker",
    "kill agent",
    "restart Redis",
    "crash Postgres",
)
STATUS = {"approve": "approved", "edit": "edited", "reject": "rejected"}
TWO = {"tool": "refund", "action": "ask", "approvers": 2, "reviewers": ["finance"]}
TWO |= {"escalate": {"after_seconds": 1, "to": ["leads"]}}
MAX_RECOVERY = 30  # seconds
# With its end, since a lease that the other worker renews has nothing to recover from.
_LEASES = "SELECT lease, lease_until FROM runs_run WHERE lease_until IS NOT NULL"
_ERRORS = """
SELECT status || ' ' || left(error, 200), count(*) FROM runs_run
WHERE status <> 'succeeded' GROUP BY 1
"""


class Storm:
    def __init__(self, folder, *, runs, faults, seed, sabotage=False, env=None):
        self.runs, self.faults, self.seed = runs, faults, seed
        self.tips = runs // 2  # each agent's budget, which is half of what its runs try
        self.oracle = Path(folder) / "oracle.jsonl"
        env = {"CHAOS_ORACLE": self.oracle, "CHAOS_SABOTAGE": "1" * sabotage, **(env or {})}
        project = Path(__file__).parent / "project"
        self.stack = Stack(
            folder, scaled=True, workers=2, agents_dir=project, env=env, durable=True
        )
        self.started = []
        self.sent = defaultdict(set)  # by call: every decision sent, whatever came back
        self.acknowledged = defaultdict(set)
        self.counted = set()  # acknowledged decisions, by call, reviewer and type
        self.orphans = {}  # leases that were held when a worker was killed, and when that was
        self.recoveries = [0.0]
        self.done = Counter()
        self.calm = threading.Event()

    def blow(self):
        with self.stack, ThreadPoolExecutor(8) as pool:
            self.oracle.touch()
            reviewers = {n: self.stack.client(n, "reviewer", g) for n, g in REVIEWERS.items()}
            budgets = [{"tool": "tip", "limit": self.tips, "per": "day", "action": "block"}]
            policies = {
                "agents": {
                    agent: {
                        "rules": [TWO, {"tool": "tip", "action": action}],
                        "budgets": budgets,
                        "standing": "day",
                    }
                    for agent, action in zip(AGENTS, ("allow", "ask"), strict=True)
                }
            }
            (self.stack.folder / "nace-policy.yaml").write_text(json.dumps(policies))
            self.stack.run("agents", "sync")
            self.stack.run("policy", "apply")
            sides = [pool.submit(self.review, *each) for each in reviewers.items()]
            sides.append(pool.submit(self.watch_recovery))
            try:
                starter = pool.submit(self.start_runs, self.stack.client("dev", "developer"))
                self.break_things()
                starter.result()
                self.wait_for_the_end()
            finally:
                self.calm.set()
            for side in sides:
                side.result()
            return self.judge()

    def request(self, client, method, path, **options):
        """Tries until the server answers, as a careful client would."""
        while not self.calm.is_set():
            with suppress(httpx.TransportError):
                response = client.request(method, f"/api/v1{path}", timeout=10, **options)
                if response.status_code < 500:
                    return response
            time.sleep(0.1)
        return httpx.Response(503, json={"items": []})

    def start_runs(self, client):
        for number in range(self.runs):
            # Keeps pace with the faults, so that each of them finds runs at work.
            while (
                number / self.runs > (self.done.total() + 1) / self.faults
                and not self.calm.is_set()
            ):
                time.sleep(0.02)
            body = {"agent": AGENTS[number % 2], "input": f"t{number}"}
            key = {"Idempotency-Key": str(number)}
            self.started.append(
                self.request(client, "POST", "/runs", json=body, headers=key).json()["id"]
            )

    def review(self, name, client):
        while not self.calm.wait(0.05):
            for call in self.request(client, "GET", "/calls?status=pending").json()["items"]:
                args, path = call["edited_args"] or call["args"], f"/calls/{call['id']}"
                ticket, amount = args["ticket"], args["amount"]
                chance = random.Random(f"{self.seed} {name} {ticket} {call['revision']}")
                if call["name"] == "tip":
                    self.approve_tip(client, call, chance)
                    continue
                if chance.random() < 0.3:
                    self.request(client, "POST", f"{path}/claim")
                kind = chance.choice(["approve"] * 4 + ["edit", "reject"])
                body = {"type": kind, "revision": call["revision"]}
                if kind == "edit":
                    amount = chance.randrange(2, 10**6)
                    body["args"] = {"ticket": ticket, "amount": amount}
                self.sent[call["id"]].add((name, STATUS[kind], ticket, amount))
                answer = self.request(client, "POST", f"{path}/decision", json=body)
                if answer.status_code != 200:
                    continue
                self.counted.add((call["id"], name, kind))
                # A call that needs more people is read again, so a colleague may have ended it.
                if (after := answer.json())["status"] != "pending":
                    self.acknowledged[call["id"]].add((after["decided_by"], after["status"]))

    def approve_tip(self, client, call, chance):
        """Some with a standing approval, which is revoked while calls are starting under it."""
        stands = call["basis"] == "rule" and chance.random() < 0.5
        body = {"type": "approve", "standing": {"for": "day", "when": "true"} if stands else None}
        answer = self.request(client, "POST", f"/calls/{call['id']}/decision", json=body)
        if stands and answer.status_code == 200:
            time.sleep(chance.uniform(0, 0.5))
            self.request(client, "POST", f"/standing/{call['id']}/revoke")

    def break_things(self):
        chance, stack = random.Random(self.seed), self.stack
        for number in range(self.faults):
            fault, victim = FAULTS[number % len(FAULTS)], chance.choice(stack.workers)
            time.sleep(chance.uniform(0.2, 1.5))
            self.wait_for_a_tool()
            if fault == "kill worker":
                victim.kill()
                killed = time.monotonic()
                for lease in stack.sql(_LEASES):
                    self.orphans.setdefault(lease, killed)
                victim.start()
            elif fault == "kill agent":
                for pid in self.agent_processes(victim):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            elif fault == "kill web":
                stack.web.restart()
            elif fault == "empty Redis":
                with redis.Redis.from_url(stack.redis.url) as server:
                    server.flushall()
            elif fault == "restart Redis":
                stack.redis.stop()
                time.sleep(chance.uniform(0, 1))
                stack.redis.start()
            else:
                stack.restart_postgres(signal.SIGQUIT)
            self.done[fault] += 1
            if number % 10 == 9:
                print(f"{number + 1} faults, {len(self.started)} runs started", file=sys.stderr)

    def agent_processes(self, worker):
        below = tree.descendants(worker.pid)
        return [pid for pid in below if b"/boot.py\0" in tree.read(pid, "cmdline")]

    def wait_for_a_tool(self):
        """A fault does the most harm just after a tool has begun."""
        size, patience = self.oracle.stat().st_size, time.monotonic() + 2
        while self.oracle.stat().st_size == size and time.monotonic() < patience:
            time.sleep(0.005)

    def watch_recovery(self):
        while not self.calm.wait(0.2):
            with suppress(psycopg.OperationalError):
                orphans = dict(self.orphans)
                held = set(self.stack.sql(_LEASES))
                for lease, killed in orphans.items():
                    self.recoveries.append(time.monotonic() - killed)
                    if lease not in held:
                        del self.orphans[lease]

    def wait_for_the_end(self):
        """Gives up once nothing has ended for longer than a recovery may take."""
        left, since = None, time.monotonic()
        while left != 0 and time.monotonic() - since < 2 * MAX_RECOVERY:
            time.sleep(0.5)
            ((now,),) = self.stack.sql("SELECT count(*) FROM runs_run WHERE finished_at IS NULL")
            left, since = now, since if now == left else time.monotonic()

    def judge(self):
        lines = self.oracle.read_text().splitlines()
        ran = Counter(tuple(json.loads(line)) for line in lines if "/tip" not in line)
        tickets = (json.loads(line)[0] for line in lines if "/tip" in line)
        tipped = Counter(AGENTS[int(each[1:].partition("/")[0]) % 2] for each in tickets)
        ((started,),) = self.stack.sql(
            "SELECT count(started_at) FROM ledger_call WHERE name = 'tip'"
        )
        rows = self.stack.sql("""SELECT c.id::text, coalesce(reviewer, ''), status, execution,
            name, coalesce(edited_args, c.args)::json
            FROM ledger_call c LEFT JOIN ledger_decision d ON d.id = c.decision_id
            WHERE name <> 'tip'""")
        granted, unknown, too_few = Counter(), Counter(), 0
        kept = self.stack.sql("SELECT call_id::text, reviewer, type FROM ledger_decision")
        lost = len(self.counted - set(kept))
        for call_id, by, status, execution, tool, args in rows:
            # A reviewer whose answer was cut off does not know who won. The ledger may say, but
            # only among the decisions that were really sent.
            lost += len(self.acknowledged.pop(call_id, set()) - {(by, status)})
            final = (args["ticket"], args["amount"])
            if status != "rejected" and (by, status, *final) in self.sent[call_id]:
                granted[final] += 1
                unknown[final] += execution == "unknown"
                sent = (each for each in self.sent[call_id] if each[2:] == final)
                backers = {name for name, kind, *_ in sent if kind != "rejected"}
                too_few += tool == TWO["tool"] and len(backers) < TWO["approvers"]
        ended = dict(self.stack.sql("SELECT id::text, status FROM runs_run"))
        excess = ran - granted
        return {
            "runs": len(self.started),
            "faults": dict(self.done),
            "decisions": len(rows),
            "executions": len(lines),
            "unknown_outcomes": unknown.total(),
            "slowest_recovery_s": round(max(self.recoveries), 1),
            "audit_intact": self.stack.run("audit", "verify", check=False).returncode == 0,
            "unapproved": sum(count for call, count in excess.items() if not granted[call]),
            "too_few_approvers": too_few,
            "over_budget": sum(max(count - self.tips, 0) for count in tipped.values()),
            "budget_unspent": len(AGENTS) * self.tips - started,
            "duplicates": sum(count for call, count in excess.items() if granted[call]),
            "lost_decisions": lost + len(self.acknowledged) + (granted - ran - unknown).total(),
            "errors": dict(self.stack.sql(_ERRORS)),
            "stuck_runs": sum(ended.get(run) != "succeeded" for run in self.started),
        }


def breaches(result):
    counts = ("unapproved", "too_few_approvers", "duplicates", "lost_decisions", "stuck_runs")
    counts += ("over_budget", "budget_unspent")
    return {name: result[name] for name in counts if result[name]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sabotage", action="store_true", help="remove a guard, to see it fail")
    with tempfile.TemporaryDirectory() as folder:
        result = Storm(folder, **vars(parser.parse_args())).blow()
    print(json.dumps(result, indent=2))
    slow = result["slowest_recovery_s"] > MAX_RECOVERY
    return bool(breaches(result) or slow or not result["audit_intact"])


if __name__ == "__main__":
    sys.exit(main())
