"""`python -m gate.testing`: a stand-in Drex that gives every call one verdict."""

import argparse
import threading
from contextlib import suppress

from gate.testing import StandInDrex

parser = argparse.ArgumentParser(prog="python -m gate.testing", description=__doc__)
parser.add_argument("--port", type=int, default=0, help="default: any free port")
parser.add_argument("--delay", type=float, default=0.0, help="seconds before each answer")
parser.add_argument("--risk", type=float, default=0.5)
parser.add_argument("--destructive", type=float, default=0.0)
parser.add_argument("--matches-request", type=float, default=1.0)
options = parser.parse_args()

drex = StandInDrex(delay=options.delay, port=options.port, record=False)
drex.judge(options.risk, options.destructive, options.matches_request)
with drex, suppress(KeyboardInterrupt):
    print(drex.url, flush=True)
    threading.Event().wait()
