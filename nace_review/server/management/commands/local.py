import fcntl
import getpass
import json
import os
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError

from gate.remote.server import Refused, Server, Unreachable
from nace_review.accounts import actions, links, tokens
from nace_review.accounts.actor import RESERVED_NAMES, SYSTEM
from nace_review.accounts.roles import Role
from nace_review.agents.actions import create_agent_token
from nace_review.client.local import COMMAND
from nace_review.sandbox import files, landlock, secrets, services
from nace_review.sandbox.process import has_namespaces
from nace_review.server import datadir

START_SECONDS = 120


class Command(BaseCommand):
    help = "For `run` and `mcp` with no token: start the embedded server, and register an agent."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent")

    def handle(self, *, agent: str, **options: Any) -> None:
        by_hand = f"Set NACE_REVIEW_TOKEN; `nace-review tokens create --agent {agent}` makes one."
        if not settings.EMBEDDED or settings.PUBLIC_URL:
            raise CommandError(f"These settings are a shared server's. {by_hand}")
        if not (has_namespaces() or landlock.version() >= landlock.SINCE_REFER):
            raise CommandError(
                "This system can't keep a program out of the server's data, with which it could "
                f"approve its own calls. Run `nace-review serve` as another user. {by_hand}"
            )
        with datadir.open_private(settings.DATA_DIR / "local.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # an MCP client starts all its servers at once
            token = self.token_of(agent)
            lines = [*self.start_server(token), f"The inbox is at {links.address()}/"]
            lines += self.way_in()
        paths, known = files.rules(Path.cwd()), secrets.values()
        plan = {
            "url": links.address(),
            "token": token,
            "lines": lines,
            "confinement": {
                "paths": paths,
                "sockets": services.sockets(),
                "namespaces": has_namespaces(),
                "abi": landlock.version(),
                "ports": None,  # the embedded Postgres listens on none
            },
            # Landlock alone shuts the top of each folder above a closed one, which /tmp may be.
            "variables": {} if has_namespaces() else {"TMPDIR": "/var/tmp"},
            "withheld": [
                name
                for name, value in os.environ.items()
                if name.startswith("NACE_REVIEW_") and secrets.holds(value, known)
            ],
        }
        self.stdout.write(json.dumps(plan))

    def token_of(self, agent: str) -> str:
        """The same at each start, until it is revoked."""
        with datadir.open_private(settings.DATA_DIR / "local-tokens") as file:
            file.seek(0)
            token = dict(line.split() for line in file).get(agent, "")
            if not tokens.authenticate(token):
                token = create_agent_token(agent, name="This machine", acting_user=SYSTEM)
                print(agent, token, file=file)
            return token

    def start_server(self, token: str) -> list[str]:
        server, log = None, settings.DATA_DIR / "serve.log"
        if not self.is_served():
            with datadir.open_private(log) as output:
                server = subprocess.Popen(
                    [*COMMAND, "serve", "--port", str(self.port())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=settings.DATA_DIR,
                    env=os.environ | self.absolute_paths(),
                    start_new_session=True,
                )
        give_up = time.monotonic() + START_SECONDS
        while not self.answers(token):
            if (server and server.poll() is not None) or time.monotonic() > give_up:
                raise CommandError(f"The server did not start. See {log}")
            time.sleep(0.1)
        return (
            [f"Started the server, which stays up. `kill {server.pid}` stops it."] if server else []
        )

    def absolute_paths(self) -> dict[str, str]:
        return {
            "NACE_REVIEW_DATA_DIR": str(settings.DATA_DIR),
            "NACE_REVIEW_AGENTS_DIR": os.pathsep.join(map(str, settings.AGENTS_DIRS)),
        }

    def is_served(self) -> bool:
        with datadir.open_private(settings.DATA_DIR / "serve.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def port(self) -> int:
        """The last one, so that links keep working, or else any that is free."""
        last = urlsplit(links.address()).port or 0
        with suppress(OSError), socket.create_server(("127.0.0.1", last)):
            return last
        (settings.DATA_DIR / "address").write_text("")  # nothing must be sent to its new owner
        return 0

    def answers(self, token: str) -> bool:
        if not (address := links.address()):
            return False
        try:
            Server(address, token).ask("outside/agent", seconds=5)
        except Unreachable:
            return False
        except Refused as refusal:
            raise CommandError(str(refusal)) from None
        return True

    def way_in(self) -> list[str]:
        if not User.objects.exists():
            name = getpass.getuser()
            actions.add_user("me" if name in RESERVED_NAMES else name, Role, acting_user=SYSTEM)
        user, *others = User.objects.all()[:2]
        if others or user.has_usable_password():
            return []
        # The program shares stderr, and could read the link back from anything but a terminal.
        if sys.stderr.isatty():
            return [f"Sign in, once: {links.one_time_link('enter', user, links.sign_in_tokens)}"]
        return [f"To sign in, run: nace-review users link {user.username}"]
