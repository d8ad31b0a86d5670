"""Standing approvals, from a terminal."""

from __future__ import annotations

from argparse import Namespace

from gate.core.text import counted
from gate.remote.server import Server
from nace_review.client.review import SECONDS, all_of, show


def list_in_force(server: Server, options: Namespace) -> None:
    found = all_of(server, "standing", agent=options.agent or "")
    lines = []
    for each in found:
        lasts = f"until {each['until']}" if each["until"] else f"for its {each['span']}"
        if each["end_user"] is not None:
            lasts += f", only for the end user {each['end_user']}"
        lines += [
            f"{each['id']}  {each['agent']}  {each['tool']}: {each['words']}",
            f"    by {each['given_by']}, {lasts}; it has covered {counted(each['uses'], 'call')}",
        ]
    show(options, {"items": found, "next": None}, lines or ["No standing approval is in force."])


def revoke(server: Server, options: Namespace) -> None:
    gone = server.ask(f"standing/{options.id}/revoke", {}, seconds=SECONDS)
    show(options, gone, [f"Revoked the standing approval of {gone['tool']}: {gone['words']}."])
