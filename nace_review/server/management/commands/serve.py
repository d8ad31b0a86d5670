import fcntl
import os
import signal
import socket
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import uvicorn
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError
from django.db import connections

from nace_review.accounts import demo, links
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import sync_at_start
from nace_review.agents.reloading import reloading
from nace_review.sandbox.process import announce_weaknesses
from nace_review.server import database, datadir

MAX_SOCKET_MESSAGE = 64 * 1024
EVERY_ADDRESS = ("0.0.0.0", "::")


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


class WebServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, on_ready: Callable[[], None], on_hurry: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self.on_ready, self.on_hurry = on_ready, on_hurry

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.on_ready()

    def handle_exit(self, sig: int, frame: Any) -> None:
        """Stop, and unlike uvicorn's own handler do not raise the signal again afterwards."""
        if self.should_exit and sig == signal.SIGINT:
            self.on_hurry()  # not `force_exit`, which would skip handing the runs back
        self.should_exit = True


class Command(BaseCommand):
    help = "Migrate, then serve the pages and the API. In embedded mode, also execute runs."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=port_number, default=8000, help="default: %(default)s")
        parser.add_argument("--demo", action="store_true", help="add the example agent and a user")
        parser.add_argument(
            "--reload", action="store_true", help="sync a project when its files change"
        )

    def handle(self, *, host: str, port: int, reload: bool, **options: Any) -> None:
        if reload and not settings.AGENTS_DIRS:
            raise CommandError("--reload watches NACE_REVIEW_AGENTS_DIR, which is not set.")
        with self.claim(host, port) as listener, self.only_server(), database.running():
            address = self.announce(host, listener.getsockname()[1])
            database.migrate()
            announce_weaknesses()
            if settings.AGENTS_DIRS:
                sync_at_start(acting_user=SYSTEM)
            lines = [f"Nace Review is ready at {address}", *self.ways_in(options["demo"])]
            if host in EVERY_ADDRESS and not settings.PUBLIC_URL:
                lines.append("To reach it from other machines, set NACE_REVIEW_PUBLIC_URL.")
            connections.close_all()
            with reloading() if reload else nullcontext():
                self.serve(listener, on_ready=lambda: print(*lines, sep="\n", flush=True))

    def claim(self, host: str, port: int) -> socket.socket:
        """Take the port before anything else, so that a taken one costs nothing."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            return socket.create_server(
                (socket.getaddrinfo(host, port, family)[0][4]), family=family
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            sys.exit(
                f"Cannot listen on {host}:{port}: {cause}. Choose another with --port or --host."
            )

    @contextmanager
    def only_server(self) -> Iterator[None]:
        """Embedded mode pushes updates in memory, so a second server would miss the first's."""
        if not settings.EMBEDDED:
            yield
            return
        with datadir.open_private(settings.DATA_DIR / "serve.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                where = f"{settings.DATA_DIR}, at {links.address()}"
                raise CommandError(f"A server is already running on {where}.") from None
            yield

    def announce(self, host: str, port: int) -> str:
        """Note the local address, for the links that other commands print."""
        name = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS.append(name)
        if settings.PUBLIC_URL:
            return settings.PUBLIC_URL
        with datadir.open_private(settings.DATA_DIR / "address") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(0)
            file.write(address := f"http://{name}:{port}")
        return address

    def ways_in(self, with_demo: bool) -> list[str]:
        if with_demo:
            from nace_review.example.demo import prepare

            prepare()
            return demo.ways_in()
        if User.objects.exists():
            return []
        roles = "--role reviewer --role operator --role developer"
        return [f"Nobody can sign in yet. Add yourself: nace-review users add NAME {roles}"]

    def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        from nace_review import asgi

        config = uvicorn.Config(
            asgi.application,
            loop="uvloop",
            http="httptools",
            lifespan="on",
            access_log=False,
            log_config=None,
            server_header=False,
            forwarded_allow_ips=settings.TRUSTED_PROXIES,
            ws_max_size=MAX_SOCKET_MESSAGE,
            ws_per_message_deflate=False,
            # Longer than a client or a proxy keeps an idle connection, so that they close first.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        server = WebServer(config, on_ready, asgi.lifespan.hurry)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            signal.signal(signal.SIGHUP, server.handle_exit)
        with suppress(SystemExit):
            server.run([listener])
        if not server.started:
            sys.exit(asgi.lifespan.exit_code or 1)
