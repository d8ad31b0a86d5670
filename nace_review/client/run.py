"""`nace-review run`: starts a command under the hook, and stands in for it until it ends."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from tempfile import NamedTemporaryFile

from gate.core.text import printable
from gate.errors import GateError
from gate.remote.boot import nace_review_launch as launch
from gate.remote.server import Refused, Server, Unreachable, given_context
from nace_review.client.connection import check_token
from nace_review.client.tokens import AGENT_PREFIX, holds_a_persons_token

_FORWARDED = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
}  # fmt: skip


def supervise(server: Server, options: Namespace) -> int:
    command = options.program
    _refuse_if_it_skips_the_hook(command)
    given_context()  # so that a malformed one stops it here, and not at each call
    token = agent_token(server, options.agent)
    inherited = {k: v for k, v in os.environ.items() if not holds_a_persons_token(v)}
    with NamedTemporaryFile("r", prefix="nace-review-") as log:
        values = (server.url, token, options.agent, options.timeout, log.name, os.getpid())
        settings = dict(zip(launch.SETTINGS, map(str, values), strict=True))
        try:
            code = _run(command, launch.hooked(inherited, settings))
        except OSError as error:
            _say(f"{command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        checkins = [line.split() for line in log]
    last_word = {named[0]: (int(pid), kind) for pid, kind, *named in checkins if named}
    with suppress(Unreachable):  # then their leases lapse, to the same effect
        for run_id, (pid, kind) in last_word.items():
            if kind == "run" and not _is_alive(pid):
                with suppress(Refused):
                    server.ask(f"outside/runs/{run_id}/end", {"exit_code": code}, seconds=2)
    kinds = {line[1] for line in checkins}
    if not kinds:
        _say("No hook checked in, so nothing that this command did was gated.")
    elif kinds == {"node"}:
        _say("@langchain/core was never loaded. A copy inside a bundle can't be gated.")
    if code < 0:
        _die_of(-code)
    return code if kinds and "ungated" not in kinds else launch.UNGATED


def _say(text: str) -> None:
    print(printable(f"nace-review: {text}"), file=sys.stderr, flush=True)


def agent_token(server: Server, agent: str) -> str:
    """Only a token that is known to be an agent's. With a person's, it could approve itself."""
    try:
        check_token(server, agent)
    except Unreachable as fault:
        _say(f"{fault}. Calls are denied until it answers.")
        return server.token if server.token.startswith(AGENT_PREFIX) else ""
    return server.token


def _refuse_if_it_skips_the_hook(command: list[str]) -> None:
    """Looks through wrappers such as `env`, `sh -c` and a script's first line."""
    words = list(command)
    if launch.language(command[0]) in ("sh", "bash", "dash", "zsh"):
        words = " ".join(command).split()
    with suppress(OSError), open(shutil.which(command[0]) or "", "rb") as program:
        if (first := program.readline(256)).startswith(b"#!"):
            words = [*os.fsdecode(first[2:]).split(), *words]
    for place, word in enumerate(words):
        if launch.language(word) == "python":
            if flag := launch.skipping_flag(words[place:]):
                raise GateError(launch.refusal(flag))
            if launch.language(command[0]) == "python":
                return  # the rest are the program's own arguments


def _run(command: list[str], environment: dict[str, str]) -> int:
    """The command's exit code, or minus the signal that ended it."""
    watched = {*_FORWARDED, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored signal can't be waited for
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and a child would too
    child = os.posix_spawnp(command[0], command, environment, setsigmask=mask, setsigdef=restored)
    while True:
        number, from_terminal = _next_signal(watched)
        if number == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif not from_terminal:  # which has sent Ctrl-C to the child too
            os.kill(child, number)


def _next_signal(watched: set[signal.Signals]) -> tuple[int, bool]:
    if hasattr(signal, "sigwaitinfo"):
        info = signal.sigwaitinfo(watched)
        number, from_terminal = info.si_signo, info.si_pid == 0 and os.isatty(0)
    else:  # macOS does not say who sent it
        number, from_terminal = signal.sigwait(watched), os.isatty(0)
    return number, from_terminal and number in (signal.SIGINT, signal.SIGQUIT)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _die_of(number: int) -> None:
    """Ends as the child did, so that a shell or a supervisor sees the same."""
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    sys.exit(128 + number)  # process 1 of a container is not ended by its own signals
