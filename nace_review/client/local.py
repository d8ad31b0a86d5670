"""With no server and no token, one person's commands use this machine's embedded server."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile

from gate.core.text import printable
from gate.errors import GateError
from gate.remote.boot.nace_review_launch import language
from gate.remote.server import Server
from nace_review.sandbox import AGENT_VARIABLE
from nace_review.sandbox.confine import confine

# -P, or a package in the working folder, which an agent may have written, would stand in for ours.
COMMAND = [sys.executable, "-P", "-c", "from nace_review.cli import main; main()"]
_LAUNCHERS = ("python", "node", "npx", "uv", "uvx", "run", "env", "pipx", "bunx", "pnpm", "tsx")


def slug_for(command: list[str]) -> str:
    """`python agent.py` is `agent`, and `npx -y @playwright/mcp@latest` is `playwright-mcp`."""
    own = (w for w in command if not w.startswith("-") and language(w) not in _LAUNCHERS)
    word = next(own, "")
    name = word[1:] if word.startswith("@") else os.path.splitext(os.path.basename(word))[0]
    return "-".join(re.findall("[a-z0-9]+", name.partition("@")[0].lower()))[:50] or "agent"


def local_server(agent: str) -> Server:
    """Starts or reuses it, and shuts this process and all that it will start out of its data."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    prepared = subprocess.run([*COMMAND, "local", "--", agent], **pipes)  # type: ignore[call-overload]
    if prepared.returncode:
        raise GateError("The local server could not be used, so nothing was run.")
    plan = json.loads(prepared.stdout.splitlines()[-1])
    try:
        confine(**plan["confinement"])
        os.chdir(os.getcwd())  # into the new view of the files
    except OSError as error:
        raise GateError(f"The command could not be confined, so it was not run: {error}") from None
    for name in plan["withheld"]:
        os.environ.pop(name, None)
    os.environ.update({**plan["variables"], **os.environ, AGENT_VARIABLE: agent})
    tempfile.tempdir = None
    for line in plan["lines"]:
        print(printable(f"nace-review: {line}"), file=sys.stderr, flush=True)
    return Server(plan["url"], plan["token"])
