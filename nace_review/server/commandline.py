"""Runs a management command, with the database ready if the command needs one."""

import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from importlib.metadata import version

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import (
    CommandError,
    execute_from_command_line,
    get_commands,
    load_command_class,
)
from django.db import OperationalError

from gate.errors import LoadError
from gate.tuning import tune_gc
from nace_review.errors import ReviewError
from nace_review.sandbox import AGENT_VARIABLE
from nace_review.server import database
from nace_review.server.postgres import PostgresError

OVERVIEW = """\
usage: nace-review COMMAND [options]

Serve
  serve [--demo] [--reload]      the web app and API, on 127.0.0.1:8000
  worker                         a worker, for scaled mode
Set up
  users add|roles|link           add a person, set their roles, or reset their password
  tokens create                  print a new API token
  agents sync|list               register and deploy the projects' graphs, or list them
  policy init|plan|apply         keep policy as a file
Review, as a client of the API
  run --agent SLUG -- COMMAND    gate an outside process
  mcp --agent SLUG -- COMMAND    gate a stdio MCP server
  hook claude-code --agent SLUG  gate Claude Code, as its hook
  approvals list|approve|deny    decide from a terminal
  explain CALL_ID                say why a call was ruled as it was
Look after
  audit verify                   check the audit log
  backup FILE, restore FILE      copy the database out, or in
  judge evaluate|export|train    measure and improve the judge
  intents evaluate|train         measure and improve a front desk

Each takes --help. `nace-review help --commands` lists Django's commands too.
"""

EXIT_SECONDS = 3

# These need no database, or see to it themselves.
SELF_SUFFICIENT = {"check", "collectstatic", "diffsettings", "findstatic", "serve"}
# These must find the schema as it is.
UNMIGRATED = {"backup", "makemigrations", "migrate", "restore", "showmigrations", "sqlmigrate"}


def needs_database(name: str, arguments: list[str]) -> bool:
    """A command that can do without one says when, by a method of this name."""
    if name not in get_commands().keys() - SELF_SUFFICIENT or {"--help", "-h"} & set(arguments):
        return False
    command = load_command_class(get_commands()[name], name)
    if not hasattr(command, "needs_database"):
        return True
    try:
        options = command.create_parser("nace-review", name).parse_args(arguments)
    except CommandError:
        return False  # it gets no further than its usage
    return bool(command.needs_database(**vars(options)))


def run_command(argv: list[str]) -> None:
    if argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        sys.stdout.write(OVERVIEW)
        return
    name = argv[1]
    if name in ("version", "--version"):
        print(version("nace-review"))
        return
    if AGENT_VARIABLE in os.environ:  # only for a clear answer: the confinement is what stops it
        sys.exit(f"An agent can't run `nace-review {name}`: it has no access to the server's data.")
    # Leave through the `with` below, so that the embedded Postgres is stopped too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        django.setup()
        tune_gc()
        with ExitStack() as stack:
            if needs_database(name, argv[2:]):
                stack.enter_context(database.running())
                if name == "migrate":
                    stack.enter_context(database.migration_lock())
                elif name not in UNMIGRATED:
                    database.migrate()
            execute_from_command_line(argv)
            sys.stdout.flush()
    except (ImproperlyConfigured, LoadError, PostgresError, ReviewError) as error:
        sys.exit(str(error))
    except OperationalError as error:
        where = "the embedded Postgres" if settings.EMBEDDED else "NACE_REVIEW_DATABASE_URL"
        sys.exit(f"Cannot use {where}: {' '.join(str(error).split())}")
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        # Python waits for every thread at exit, and a tool that is stuck can't be cancelled.
        timer = threading.Timer(EXIT_SECONDS, _exit_now, [sys.exception()])
        timer.daemon = True
        timer.start()


def _exit_now(cause: BaseException | None) -> None:
    """With the status that the process would have had."""
    status = cause.code if isinstance(cause, SystemExit) else cause
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))
