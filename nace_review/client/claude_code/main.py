"""Claude Code runs the tool if its hook crashes, exits with 1 or times out. So this never does.

It imports only the standard library until it is ready to deny.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from contextlib import suppress

DENY = 2  # the one exit code that blocks a call; argparse exits with it too
WAIT_SECONDS = 50  # with the grace, under the 60 that the client's older versions allow
GRACE_SECONDS = 5


class Stopped(BaseException):
    """Raised in the main thread, so that a held call is withdrawn on the way out."""


def main(argv: list[str]) -> int:
    try:
        for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop)
        signal.alarm(WAIT_SECONDS + GRACE_SECONDS)
        options = _parser().parse_args(argv)
        signal.alarm(options.timeout + GRACE_SECONDS)

        from nace_review.client.claude_code.events import answer

        reply = answer(sys.stdin.buffer.read(), options.agent, options.timeout)
        signal.alarm(0)
        print(reply, end="", flush=True)
        return 0
    except SystemExit as exit:
        return DENY if exit.code else 0
    except BaseException as error:
        with suppress(BaseException):
            why = str(error) or type(error).__name__
            print(f"deny.blocked: Nace Review's hook failed: {why}", file=sys.stderr, flush=True)
        os._exit(DENY)  # a failed flush at a normal exit would change the code


def _stop(number: int, frame: object) -> None:
    signal.signal(signal.SIGALRM, lambda *_: os._exit(DENY))
    signal.alarm(2)
    raise Stopped("it ran out of time." if number == signal.SIGALRM else "it was told to stop.")


def _seconds(text: str) -> int:
    if not 0 < (value := int(text)) <= 86400:
        raise argparse.ArgumentTypeError("give a whole number of seconds, from 1 to a day")
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nace-review hook", description="Gate a client's tool calls.")
    parser.add_argument("client", choices=["claude-code"])
    parser.add_argument("--agent", required=True, metavar="SLUG")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=WAIT_SECONDS,
        help="seconds that a held call waits, 10 fewer than the client's (default %(default)s)",
    )
    return parser
