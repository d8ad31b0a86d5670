"""`make bench`: Nace Review beside Aegra, then its own targets. See docs/performance.md."""

import argparse
import json
import os
import platform
import sys
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import django
import uvloop

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # which keep clear of your own data
django.setup()

from benchmarks import alone, intents, peer, streams  # noqa: E402
from benchmarks.ours import Ours  # noqa: E402
from benchmarks.side_by_side import compare, ratios  # noqa: E402
from gate.testing import StandInDrex  # noqa: E402

RESULTS = Path(__file__).parent / "results.json"


def beside_aegra(folder, options):
    with ExitStack() as running:
        drex = running.enter_context(StandInDrex(record=False))
        drex.judge(risk=0.5)
        products = [
            Ours(folder / "scaled", "scaled"),
            peer.Aegra(folder / "aegra-1", servers=1),
            Ours(folder / "embedded", "embedded", scaled=False),
            peer.Aegra(folder / "aegra-2", servers=2),
            Ours(folder / "judged", "judged", agent="judged", env={"NACE_BASE_URL": drex.url}),
        ]
        for product in products:
            running.enter_context(product)
        found = uvloop.run(
            compare(products, rounds=options.rounds, alone=25, together=80, pending=2000)
        )
        streamed = uvloop.run(streams.compare(products[:2] + products[3:4], rounds=2))
        drex.delay = 0.4
        five = uvloop.run(alone.five_judged_ms(products[-1]))
    peers = [found["aegra_1"], found["aegra_2"]]
    their_streams = [streamed["aegra_1"], streamed["aegra_2"]]
    return {
        "vs_aegra": ratios(found["scaled"], peers)
        | streams.ratios(streamed["scaled"], their_streams),
        "vs_aegra_with_a_judge": ratios(found["judged"], peers),
        "streams": streamed,
        "side_by_side": found,
        "five_judged_ms": five,
    }


def measured(*measures, scaled=True):
    def part(folder, options):
        with Ours(folder, "ours", scaled=scaled) as ours:
            return {measure.__name__: uvloop.run(measure(ours)) for measure in measures}

    return part


def soak(folder, options):
    with Ours(folder, "ours") as ours:
        return {"soak": uvloop.run(alone.soak(ours, options.minutes))}


PARTS = {
    "peer": beside_aegra,
    "load": measured(
        alone.slow_model,  # first, while no other agent has a process
        alone.gate_ms,
        alone.outside_call_ms,
        alone.pause_to_card_ms,
        alone.large_inputs_ms,
        alone.screenshots_mb,
        alone.long_runs_mb,
        alone.step_cpu_ms,
        alone.calls_in_one_node_cpu_s,
    ),
    "intents": intents.beside_oograph,
    "start": measured(alone.start_up_s, scaled=False),
    "waiting": measured(alone.waiting_runs),
    "pages": measured(alone.pages_ms),
    "soak": soak,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: the first four")
    parser.add_argument("--minutes", type=float, default=30, help="of the soak")
    parser.add_argument("--rounds", type=int, default=8, help="beside Aegra")
    parser.add_argument("--intents", nargs=2, type=Path, metavar=("EXAMPLES", "REQUESTS"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    results = {
        "machine": f"{os.cpu_count()} cores, {platform.machine()}",
        "python": platform.python_version(),
        "versions": {"aegra": peer.VERSION} | {name: version(name) for name in peer.SHARED},
    }
    for name in options.parts or list(PARTS)[:4]:
        print(f"Measuring: {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            results |= PARTS[name](Path(folder), options)
        RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())


main()
