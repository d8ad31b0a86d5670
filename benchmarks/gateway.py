"""What the MCP gateway adds to an allowed call: `python -m benchmarks.gateway`."""

import json
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # which keep clear of your own data
django.setup()

from mcp import StdioServerParameters  # noqa: E402

from benchmarks.measure import cpu_seconds, spread  # noqa: E402
from tests.mcp_gateway import bank, clients  # noqa: E402
from tests.support.stack import Stack  # noqa: E402

ROUNDS, CALLS = 10, 30
ALLOW = {"rules": [{"tool": "*", "action": "allow"}]}


def added(stack, bare, gated, mode):
    """In turns, so that other work on the machine falls on both alike."""
    waits, cpu = ([], []), [0, 0]
    pids = [os.getpid(), stack.postgres.pid()]  # all else descends from this process
    with clients.Connected(bare, mode=mode) as one, clients.Connected(gated, mode=mode) as other:
        for turn in range(ROUNDS + 1):
            for side, client in enumerate((one, other)):
                used, took = cpu_seconds(pids), []
                for number in range(CALLS):
                    began = time.perf_counter()
                    result = client.call_tool("pay", {"to": "ann", "amount": turn * CALLS + number})
                    took.append(time.perf_counter() - began)
                    assert not result.is_error, result
                if turn:  # the first warms up
                    waits[side].extend(took)
                    cpu[side] += cpu_seconds(pids) - used
    without, through = map(spread, waits)
    return {
        "bare_ms": without,
        "gated_ms": through,
        "added_ms": round(through["p50"] - without["p50"], 1),
        "added_to_fastest_ms": round((min(waits[1]) - min(waits[0])) * 1000, 1),
        "added_cpu_ms": round((cpu[1] - cpu[0]) * 1000 / (ROUNDS * CALLS), 1),
    }


def main(folder):
    policies = {"agents": {"stdio": ALLOW, "http": ALLOW}}
    (folder / "nace-policy.yaml").write_text(json.dumps(policies))
    with ExitStack() as running:
        stack = running.enter_context(Stack(folder, env={"EFFECTS": os.devnull, **clients.SECRETS}))
        url = running.enter_context(clients.serving(clients.BANK, stack.env))
        server = {"url": url, "secret": "BANK_KEY", "tools": ["pay"]}
        fronted = clients.make_agent(stack, "http", server)
        wrapped = clients.wrapped(stack, "stdio", stack.agent_token("stdio"))
        stack.run("policy", "apply")
        bare = StdioServerParameters(command=clients.BANK[0], args=clients.BANK[1:], env=stack.env)
        print("stdio:", added(stack, bare, wrapped, "legacy"), flush=True)
        for name, mode in (("HTTP, 2025:", "legacy"), ("HTTP, 2026:", "auto")):
            gated = clients.over_http(f"{stack.url}/mcp/http", fronted)
            print(name, added(stack, clients.over_http(url, bank.KEY), gated, mode), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
