"""Times what a budget and a standing approval add to a call, on a throwaway database.

    python -m benchmarks.allowances --calls 1000000

Every past call has spent from the one account that the new calls spend from, within its period,
and every tenth gave a standing approval that has ended. The cases take turns, call by call.
On a busy machine, the fifth percentile is the nearest to what an idle one would show.
"""

import argparse
import os
import tempfile
import time
from itertools import count

from benchmarks.measure import spread
from benchmarks.seed import SCHEMA, database, seed

ALLOW, ASK = ({"rules": [{"tool": "refund", "action": action}]} for action in ("allow", "ask"))
BUDGET = {"budgets": [{"tool": "refund", "sum": "args.amount", "limit": 1e12, "per": "day"}]}
# A policy, and the condition of the standing approval that is given first, if one is.
CASES = {
    "allowed by a rule": (ALLOW, None),
    "within a budget": (ALLOW | BUDGET, None),
    "standing, same arguments": (ASK, ""),
    "standing, with a condition": (ASK, "args.amount < 50"),
    "held, standing: none": (ASK | {"standing": "none"}, None),
    "held": (ASK, None),
}
_SPENDS = """
INSERT INTO ledger_spend (call_id, account, amount, total, at, rolling)
SELECT id, %s, 1, n, now() - interval '23 hours' + n * interval '1 ms', true
FROM (SELECT id, row_number() OVER (ORDER BY id) AS n FROM ledger_call) c
"""
_ENDED = """
INSERT INTO ledger_standing (call_id, agent_id, place, span, until, tool, tool_version, tool_digest,
    "when", likeness, words, reviewer, created_at, revoked_by)
SELECT id, agent_id, 'agent ' || (%s::int[])[1 + abs(hashtext(id::text)) %% 3], 'day', created_at,
    'refund', '', '', '', '', '', '', created_at, ''
FROM ledger_call WHERE random() < 0.1
"""


class Caller:
    def __init__(self, number, policy):
        from gate.core.policy import Policy
        from nace_review.accounts.actor import SYSTEM, Actor
        from nace_review.agents.actions import ensure_outside_agent
        from nace_review.ledger.service import Ledger
        from nace_review.policies.actions import set_policy
        from nace_review.runs import outside
        from nace_review.runs.writer import Writer

        self.agent = ensure_outside_agent(f"case-{number}", acting_user=SYSTEM)
        set_policy(self.agent, Policy(**policy), acting_user=SYSTEM)
        actor = Actor(None, self.agent.slug, agent=self.agent.slug)
        run = outside.open_run(None, "", acting_user=actor)
        self.ledger = Ledger(Writer(outside.own_lease(run.id, acting_user=actor)), [], None)
        self.keys, self.times, self.statuses = count(), [], set()

    def call(self):
        from gate.core.call import Call

        return Call(
            "refund", {"order": "58213", "amount": 49}, schema=SCHEMA, key=str(next(self.keys))
        )

    def submit(self):
        from gate.core.messages import Message
        from gate.core.modes import Mode, finish
        from gate.core.scene import Scene

        call, scene = self.call(), Scene([Message("user", "Refund 49 on order 58213.")])
        began = time.perf_counter()
        entry = finish(self.ledger.submit(Mode.BLOCKING, call, scene))
        self.times.append(time.perf_counter() - began)
        self.statuses.add(str(entry.status))
        return entry


def measure(rounds):
    from nace_review import db
    from nace_review.accounts.actions import add_user
    from nace_review.accounts.actor import SYSTEM, actor_of
    from nace_review.ledger import budgets
    from nace_review.ledger.models import Decision
    from nace_review.ledger.standing.actions import approve

    reviewer = actor_of(add_user("rita", ["reviewer"], acting_user=SYSTEM))
    callers = {name: Caller(n, policy) for n, (name, (policy, _)) in enumerate(CASES.items())}
    lease, call = callers["within a budget"].ledger.lease, callers["within a budget"].call()
    db.query(_SPENDS, [budgets.charges_of(lease.policy.budgets, call, lease.run)[0].account])
    asking = [each.agent.id for name, each in callers.items() if CASES[name][0] == ASK]
    db.query(_ENDED, [asking])
    for statement in ("ANALYZE", "CHECKPOINT"):
        db.query(statement)
    for name, (_, when) in CASES.items():
        if when is not None:
            held = callers[name].submit().id
            approve(held, Decision(type="approve"), "thread", when, acting_user=reviewer)
            callers[name].statuses.clear()
    for _ in range(rounds):
        for caller in callers.values():
            caller.submit()
    for name, caller in callers.items():
        warm = sorted(caller.times[rounds // 10 :])
        figures = {"p5": round(warm[len(warm) // 20] * 1000, 2), **spread(warm)}
        print(f"{name:<28}{', '.join(caller.statuses):<9}{figures} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=1000)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("NACE_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NACE_REVIEW_DATA_DIR"] = folder
        with database():
            seed(options.calls, listed=False)
            measure(options.rounds)


if __name__ == "__main__":
    main()
