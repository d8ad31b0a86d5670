"""The `nace-review` command."""

import gc
import os
import sys

CLIENT_COMMANDS = ("run", "mcp", "approvals", "explain")


def main() -> None:
    # Imported late: a client command must start at once, and needs neither Django nor a database.
    if len(sys.argv) > 1 and sys.argv[1] in CLIENT_COMMANDS:
        from nace_review.client.main import main as run_client

        sys.exit(run_client(sys.argv[1:]))

    if sys.argv[1:2] == ["hook"]:
        from nace_review.client.claude_code.main import main as run_hook

        sys.exit(run_hook(sys.argv[2:]))

    # An agent's project may name Django settings of its own in the shared environment.
    os.environ["DJANGO_SETTINGS_MODULE"] = "nace_review.settings"
    gc.disable()  # until Django is set up: importing makes many objects, and little garbage
    from nace_review.server.commandline import run_command

    run_command(sys.argv)
