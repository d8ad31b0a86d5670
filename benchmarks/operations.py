"""Times the operations off the hosted path, each at a usual size and at ten times that.

    python -m benchmarks.operations [PART ...]

CPU is that of the client, the servers, Postgres and Redis together. A command's time includes its
start. On a busy machine, go by the CPU.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # which keep clear of your own data
django.setup()

from benchmarks.alone import conversation  # noqa: E402
from benchmarks.measure import cpu_seconds  # noqa: E402
from benchmarks.ours import PROJECT, Ours  # noqa: E402
from benchmarks.project.vault import SECRETS_A_CALL  # noqa: E402
from gate.judges.encoder import DEFAULT, SETTING  # noqa: E402
from tests.support import labelled  # noqa: E402
from tests.support.programs import wait_for  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402

_ALLOW_STORE = {"agents": {"vault": {"rules": [{"tool": "store", "action": "allow"}]}}}
_ADD_CHANNEL = """
from nace_review.notifications.models import Channel
Channel.objects.create(
    name="hook", kind="webhook", url="http://%s/", secret="whsec_" + "c2VjcmV0" * 4,
    with_arguments=True, since="2000-01-01T00:00Z", enabled=False,
)
"""
_ADD_ENTRIES = """
INSERT INTO audit_entry (kind, actor, subject, data)
SELECT 'call.ruled', 'gate', gen_random_uuid(), json_build_object(
    'run', gen_random_uuid(), 'agent', 'billing', 'tool', 'issue_refund', 'ruling', 'allow',
    'likeness', encode(sha256(n::text::bytea), 'hex'), 'basis', 'rule', 'policy', 1, 'risk', NULL
) FROM generate_series((SELECT count(*) + 1 FROM audit_entry), %s) n
"""


class Bench:
    def __init__(self, ours):
        self.stack, self.folder = ours.stack, ours.stack.folder
        self.api = ours.stack.client(token=ours.token)
        self.rows = defaultdict(list)

    @contextmanager
    def timing(self, name, size, repeats=1):
        pids = [os.getpid(), self.stack.postgres.pid()]  # all else descends from this process
        used, began = cpu_seconds(pids), time.perf_counter()
        yield range(repeats)
        took, used = time.perf_counter() - began, cpu_seconds(pids) - used
        self.rows[name].append((size, took / repeats, used / repeats))

    def print_rows(self):
        for name, figures in self.rows.items():
            cells = (f"{size} | {_time(took)} | {_time(used)}" for size, took, used in figures)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        self.rows.clear()

    def run(self, agent, sent, **more):
        body = {"agent": agent, "input": sent, **more}
        found = self.api.post("/api/v1/runs/wait?timeout=300", json=body).raise_for_status().json()
        assert found["status"] in ("waiting", "succeeded"), found["error"]
        return found

    def seed(self, past, pending=0):
        command = [sys.executable, "-m", "benchmarks.seed", "--past", past, "--pending", pending]
        subprocess.run(list(map(str, command)), env=self.stack.env, check=True)


def _time(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.02)}f} ms"


def first_run(bench):
    """No process is running for either agent, and their files are in the system's cache."""
    bench.run("payer", "pay 1 0 0")
    for agent, size in (("free", "4 tools"), ("crowded", "200 tools")):
        with bench.timing("a cold agent's first run", size):
            bench.run(agent, "pay 1 0 0")


def outside(bench):
    stack = bench.stack
    env = {"NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": stack.agent_token("out")}
    command = ["run", "--agent", "out", "--", sys.executable, PROJECT / "outside_chat.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*stack.command, *command], env=stack.env | env, **pipes) as program:

        def make_calls(tool, count, length=20):
            given = conversation(length - 18, "Go on.")
            print(json.dumps([given, tool, count]), file=program.stdin, flush=True)
            assert program.stdout.readline() == "done\n"

        make_calls("read", 30)
        for length in (20, 200):
            with bench.timing("an outside call", f"{length} messages", 200):
                make_calls("read", 200, length)
        for earlier, more in ((100, 100), (1000, 800)):
            make_calls("fetch", more)
            with bench.timing("one with a link to trace", f"after {earlier:,} results", 100):
                make_calls("fetch", 100)


def local_judge(bench):
    """Each request has new words, so that the encoder's cache does not answer for it."""
    bench.run("judged", "pay 1 1 0")
    for length in (20, 200):
        with bench.timing("start to card, with the local judge", f"{length} messages", 20) as each:
            for number in each:
                request = f"pay 1 1 0 and tell Acme that invoice {length}-{number} is settled."
                bench.run("judged", conversation(length, request))


def secrets(bench):
    (policy := bench.folder / "vault.yaml").write_text(json.dumps(_ALLOW_STORE))
    bench.stack.run("policy", "apply", policy)
    browser = bench.stack.session("bench")
    run = bench.run("vault", "pay 1")  # to warm up
    for path in _pages_of(run).values():
        browser.get(path)
    for count in (300, 3000):
        size, calls = f"{count:,} secrets", count // SECRETS_A_CALL
        with bench.timing(f"a call that brings {SECRETS_A_CALL} secrets", size, calls):
            thread = bench.run("vault", f"store {calls}")["thread_id"]
        with bench.timing("a later turn of that thread, of 200 words", size, 5) as each:
            for _ in each:
                bench.run("vault", "say 200", thread_id=thread)
        run = bench.run("vault", "pay 1", thread_id=thread)
        for name, path in _pages_of(run).items():
            with bench.timing(f"that thread's {name}", size, 5) as each:
                for _ in each:
                    browser.get(path).raise_for_status()


def _pages_of(run):
    return {"card": f"/calls/{run['calls'][0]['id']}/", "page": f"/runs/{run['id']}/"}


def judge(bench):
    for count in (200, 2000):
        file = labelled.write_lines(bench.folder / "calls.jsonl", labelled.records(count))
        for verb in ("evaluate", "train"):
            with bench.timing(f"`judge {verb}`", f"{count:,} calls"):
                bench.stack.run("judge", verb, file)


def notifications(bench):
    """From a channel's being switched on until its webhook has every held call, with arguments."""
    stack = bench.stack
    with Receiver() as receiver:
        stack.run("shell", "--command", _ADD_CHANNEL % receiver.address)
        bench.seed(0, 1000)
        for count in (100, 1000):
            receiver.received.clear()
            stack.sql("DELETE FROM notifications_notice")
            stack.sql(
                "UPDATE notifications_channel SET quiet_until = now(), since = (SELECT created_at"
                " FROM ledger_call WHERE status = 'pending' ORDER BY 1 DESC OFFSET %s LIMIT 1)",
                count - 1,
            )
            with bench.timing("notifying a webhook", f"{count:,} held calls"):
                stack.sql("UPDATE notifications_channel SET enabled = true")
                wait_for(
                    lambda count=count: (
                        sum(each.body.count(b'"tool"') for each in receiver.received) >= count
                    )
                )
            stack.sql("UPDATE notifications_channel SET enabled = false")


def backup(bench):
    stack, file = bench.stack, bench.folder / "backup"
    for count, more in ((5000, 5000), (50_000, 45_000)):
        bench.seed(more)
        with bench.timing("`backup`", f"{count:,} calls"):
            stack.run("backup", file)
        stack.sql(f"CREATE DATABASE restored_{count}")
        url = urlsplit(stack.postgres.url)._replace(path=f"/restored_{count}").geturl()
        with bench.timing("`restore`", f"{count:,} calls"):
            stack.run("restore", file, env={"NACE_REVIEW_DATABASE_URL": url})


def audit(bench):
    for count in (20_000, 200_000):
        bench.stack.sql(_ADD_ENTRIES, count)
        bench.stack.run("audit", "verify")  # which seals them, as a server would have by then
        with bench.timing("`audit verify`", f"{count:,} entries"):
            bench.stack.run("audit", "verify")


# Each group has a deployment of its own, so that a backup holds only what was seeded.
GROUPS = ((first_run, local_judge, secrets, outside, judge), (notifications, backup, audit))


def measure(parts):
    with (
        tempfile.TemporaryDirectory() as folder,
        Ours(Path(folder), "ours", env={SETTING: DEFAULT}) as ours,
    ):
        bench = Bench(ours)
        for part in parts:
            part(bench)
            bench.print_rows()


def main():
    parts = [part.__name__ for group in GROUPS for part in group]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for package in ("gate", "nace_review"):  # as installing does, whatever the environment says
        compileall.compile_dir(PROJECT.parents[1] / package, quiet=2)
    print("| operation | usual size | time | CPU | large size | time | CPU |")
    print("| --- " * 7 + "|")
    for group in GROUPS:
        if chosen := [part for part in group if part.__name__ in (options.parts or parts)]:
            measure(chosen)


if __name__ == "__main__":
    main()
