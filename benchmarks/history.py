"""Times the history and insights pages, the export and a policy replay, on a throwaway database.

    python -m benchmarks.history --calls 1000000 --pending 10000

Pages go through Django's whole stack, signed in, but not through a socket.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from benchmarks.seed import database, seed

ROUNDS = 7


def addresses() -> list[str]:
    from nace_review.ledger.models import Call
    from nace_review.reports.ids import id_at

    now = datetime.now(UTC)
    old = Call.objects.filter(id__gt=id_at(now - timedelta(days=80))).order_by("id")[0]
    ago = {days: f"{now - timedelta(days=days):%Y-%m-%d}" for days in (30, 60)}
    queries = [
        "",
        f"before={old.id}",
        f"run={old.run_id}",
        "agent=ops&tool=delete_customer",
        "tool=never_called",
        "status=pending",
        "status=pending&q=nowhere",
        "status=rejected&reviewer=reviewer3",
        "status=cancelled",
        "execution=unknown",
        "execution=not_run",
        "risk_min=0.97",
        f"since={ago[60]}&until={ago[30]}&status=expired",
        f"since={ago[60]}&until={ago[30]}&status=approved,edited",
        "mark=sampled",
        "mark=sampled&q=nowhere",
        "q=damaged",
        f"q={old.args['order']}",
        "q=nowhere",
        "q=parcel&agent=ops&tool=look_up_order&status=allowed",
        # The hardest kind: each condition is common, and together they match nothing.
        "q=damaged+invoice",
        "q=example+com+customer+damaged+invoice",
        "q=person&risk_max=0.39",
        "q=example&status=allowed&execution=not_run",
        "status=allowed&risk_min=0.4",
        "agent=billing&tool=look_up_order&status=approved",
        "status=blocked&execution=succeeded",
    ]
    return [
        *(f"/history/?{query}" for query in queries),
        f"/history/{old.id}/",
        *(f"/insights/?days={days}" for days in (1, 7, 90)),
        "/insights/?days=90&agent=billing",
    ]


def signed_in(role: str):
    from django.contrib.auth.models import User
    from django.test import Client

    from nace_review.accounts.actions import add_user
    from nace_review.accounts.actor import SYSTEM

    user = User.objects.filter(username=role).first() or add_user(role, [role], acting_user=SYSTEM)
    client = Client(headers={"Host": "localhost"})
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


def time_pages() -> None:
    clients = {role: signed_in(role) for role in ("operator", "reviewer", "developer")}
    visits = [("operator", address) for address in addresses()]
    visits += [(role, "/history/") for role in ("reviewer", "developer")]
    print(f"{'median':>9} {'best':>6} {'worst':>6}")
    for role, address in visits:
        times = []
        for _ in range(ROUNDS + 1):
            began = time.perf_counter()
            assert clients[role].get(address).status_code == 200, address
            times.append((time.perf_counter() - began) * 1000)
        warm = times[1:]
        figures = f"{statistics.median(warm):6.0f} ms {min(warm):6.0f} {max(warm):6.0f}"
        print(f"{figures}  {role} {address}", flush=True)


def time_replay() -> None:
    from gate.core.policy import Policy
    from nace_review.agents.models import Agent
    from nace_review.policies.replay import replay

    rules = [
        {"tool": "issue_refund", "action": "allow", "when": "args.amount < 100"},
        {"tool": "*", "action": "ask", "when": "args.amount > 850"},
    ]
    policy = Policy(rules=rules, thresholds={"ask_risk": 0.5})
    began, cpu = time.perf_counter(), time.process_time()
    found = replay(Agent.objects.get(slug="billing"), policy)
    print(f"replay of {found.calls:,} calls, each under a condition: {spent(began, cpu)}")


def time_export() -> None:
    response = signed_in("operator").get("/history/calls.csv")
    began, cpu, memory = time.perf_counter(), time.process_time(), peak_megabytes()
    rows = sum(chunk.count(b"\r\n") for chunk in response.streaming_content) - 1
    grown = peak_megabytes() - memory
    print(f"export of {rows:,} calls: {spent(began, cpu)}; peak memory grew {grown:.0f} MB")


def spent(began: float, cpu: float) -> str:
    return f"{time.perf_counter() - began:.1f} s ({time.process_time() - cpu:.1f} s of Python)"


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parts = {"pages": time_pages, "replay": time_replay, "export": time_export}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--pending", type=int, default=10_000)
    parser.add_argument("--keep", metavar="FOLDER", help="keep the database here, and reuse it")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    with ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith("NACE_")]:
            del os.environ[name]
        folder = options.keep or stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["NACE_REVIEW_DATA_DIR"] = folder
        stack.enter_context(database())
        from nace_review.ledger.models import Call

        if not Call.objects.exists():
            seed(options.calls, options.pending)
        for name, part in parts.items():
            if options.only in (None, name):
                part()


if __name__ == "__main__":
    main()
