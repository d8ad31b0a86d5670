"""The arguments of `run`, `mcp`, `approvals` and `explain`."""

from __future__ import annotations

import argparse
import json
import os
import sys
import uuid
from typing import Any

from gate.core.text import printable
from gate.errors import GateError
from gate.remote.boot.nace_review_launch import UNGATED
from gate.remote.server import Server
from nace_review.client import review, run, standing
from nace_review.client.connection import named_server, setting

MAX_TIMEOUT = 366 * 86400
_NOTE = "for reviewers and operators only"
FOR_AN_AGENT = ("run", "mcp")


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) <= MAX_TIMEOUT:
        raise argparse.ArgumentTypeError("give a number of seconds, above 0 and up to a year")
    return value


def call_id(text: str) -> str:
    return str(uuid.UUID(text.strip()))


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"this is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError('give an object, such as {"amount": 5}')
    return value


def _wrap_mcp_server(server: Server, options: argparse.Namespace) -> int:
    from nace_review.client.mcp import wrap  # late, since the SDK is slow to import

    return wrap(server, options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nace-review")
    commands = parser.add_subparsers(dest="command", required=True)
    as_json = argparse.ArgumentParser(add_help=False)
    as_json.add_argument("--json", action="store_true", help="print the server's JSON")
    one_call = argparse.ArgumentParser(add_help=False, parents=[as_json])
    one_call.add_argument("id", type=call_id, metavar="ID")

    for name, what, timeout, handle in (
        ("run", "a program", 120, run.supervise),
        ("mcp", "a stdio MCP server", 3600, _wrap_mcp_server),
    ):
        running = commands.add_parser(name, description=f"Gate the tool calls of {what}.")
        running.add_argument("--agent", metavar="SLUG", help="with no token, the program's name")
        waits = "seconds that a held call waits (default %(default)s)"
        running.add_argument("--timeout", type=seconds, default=timeout, help=waits)
        running.add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND")
        running.set_defaults(handle=handle)

    approvals = commands.add_parser("approvals", description="Review held calls.")
    verbs = approvals.add_subparsers(dest="verb", required=True)
    listing = verbs.add_parser("list", parents=[as_json], help="the calls that wait for a person")
    listing.add_argument("--agent", metavar="SLUG")
    listing.set_defaults(handle=review.list_pending)
    for verb, kind in (("approve", "approve"), ("deny", "reject")):
        deciding = verbs.add_parser(verb, parents=[one_call], help=f"{verb} one call")
        deciding.add_argument("--reason", default="", help="the agent reads a denial's")
        deciding.set_defaults(handle=review.decide, kind=kind)
    editing = verbs.add_parser("edit", parents=[one_call], help="run one call with other arguments")
    editing.add_argument("args", type=json_object, metavar="JSON", help="all of the arguments")
    editing.add_argument("--reason", default="", help="the agent reads it")
    editing.set_defaults(handle=review.decide, kind="edit")
    responding = verbs.add_parser("respond", parents=[one_call], help="answer in the tool's place")
    responding.add_argument("reason", metavar="MESSAGE", help="the agent reads it as the result")
    responding.set_defaults(handle=review.decide, kind="respond")
    for verb in ("approve", "deny", "edit", "respond"):
        verbs.choices[verb].add_argument("--note", help=_NOTE)
        verbs.choices[verb].add_argument(
            "--revision", type=int, metavar="N", help="decide nothing if it was edited since then"
        )
    approving, spans = verbs.choices["approve"], ("run", "thread", "hour", "day")
    approving.add_argument("--for", dest="span", choices=spans, help="also approve similar calls")
    approving.add_argument("--when", metavar="CEL", help="which; by default, the same arguments")
    in_force = verbs.add_parser("standing", parents=[as_json], help="the standing approvals")
    in_force.add_argument("--agent", metavar="SLUG")
    in_force.set_defaults(handle=standing.list_in_force)
    revoking = verbs.add_parser("revoke", parents=[one_call], help="end a standing approval")
    revoking.set_defaults(handle=standing.revoke)
    for verb, path, about in (
        ("claim", "claim", "say that you are looking at a call"),
        ("release", "release", "leave a call to anyone"),
        ("hand", "handover", "hand a call to a colleague or a group"),
    ):
        assigning = verbs.add_parser(verb, parents=[one_call], help=about)
        assigning.add_argument("--force", action="store_true", help="even if a colleague has it")
        assigning.set_defaults(handle=review.assign, path=path)
    whom = verbs.choices["hand"].add_mutually_exclusive_group(required=True)
    whom.add_argument("--user", metavar="NAME")
    whom.add_argument("--group", metavar="NAME")
    overruling = verbs.add_parser("overrule", parents=[one_call], help="overrule the judge's block")
    overruling.add_argument("--reason", required=True, help="why the judge was wrong")
    overruling.add_argument("--note", help=_NOTE)
    overruling.add_argument("--try-again", action="store_true", help="tell its thread to")
    overruling.set_defaults(handle=review.overrule)

    explaining = commands.add_parser(
        "explain", parents=[one_call], description="Show why a call got its ruling."
    )
    explaining.set_defaults(handle=review.explain)
    return parser


def _server_for_program(options: argparse.Namespace) -> Server:
    options.program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not options.program:
        raise GateError(f"Give a command, as in: nace-review {options.command} -- COMMAND")
    if setting("URL") or setting("TOKEN"):
        if not options.agent:
            raise GateError("Name the agent that NACE_REVIEW_TOKEN is for, with --agent SLUG.")
        return named_server(options.agent)
    from nace_review.client import local

    options.agent = options.agent or local.slug_for(options.program)
    return local.local_server(options.agent)


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    wraps = options.command in FOR_AN_AGENT
    try:
        server = _server_for_program(options) if wraps else named_server(None)
        return int(options.handle(server, options) or 0)
    except GateError as error:
        print(printable(f"nace-review: {error}"), file=sys.stderr)
        return UNGATED if wraps else 1
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
