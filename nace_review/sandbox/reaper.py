"""The parent of an agent process: `python -I -S reaper.py NAME SOCKET`.

It reads a plan from the socket, starts the agent confined, and adopts the agent's orphans. When the
agent ends or the socket closes, as it does when the worker dies, it kills everything below it.
It stays outside the confinement, where the agent can't stop it, and imports little, to start fast.
"""

import _signal  # type: ignore[import-not-found,unused-ignore]
import marshal
import os
import select
import sys
import time

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

from gate.process.tree import descendants
from nace_review.sandbox import kernel
from nace_review.sandbox.confine import confine

LINUX = sys.platform == "linux"


def main() -> None:
    worker = int(sys.argv[2])
    os.set_inheritable(worker, False)
    with open(worker, "rb", closefd=False) as file:
        plan = marshal.loads(file.read(int(file.readline())))
    if LINUX:
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    agent = os.fork()
    if not agent:
        become_agent(plan, worker)
    os.close(plan["connection"])
    report(worker, "pid", agent)
    status = wait(agent, worker)
    status = end_all(agent, status)
    report(worker, "status", os.waitstatus_to_exitcode(status))
    os._exit(0)


def become_agent(plan: dict, worker: int) -> None:
    try:
        os.setsid()
        if LINUX:
            confine(**plan["confinement"])
            kernel.prctl(kernel.PR_SET_PDEATHSIG, _signal.SIGKILL)
        os.chdir(plan["folder"])
        os.execve(plan["command"][0], plan["command"], plan["environment"])
    except BaseException as error:
        report(worker, "error", error)
    os._exit(126)


def report(worker: int, name: str, value: object) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import
        os.write(worker, os.fsencode(f"{name} {' '.join(str(value).split())}\n"))
    except OSError:
        pass


def wait(agent: int, worker: int) -> int | None:
    """The agent's status, or None if the worker asked for its end or died."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    events = select.poll()
    for descriptor in (worker, woken):
        events.register(descriptor, select.POLLIN)
    # A service manager signals every process at once, and the worker still has runs to hand back.
    for number in (_signal.SIGCHLD, _signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP):
        _signal.signal(number, lambda number, frame: None)
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == agent:
            return status
        if not pid:
            if worker in dict(events.poll()):
                return None
            os.read(woken, 4096)


def end_all(agent: int, status: int | None) -> int:
    """Again and again, since a program may start another just before it is killed."""
    while True:
        # Where orphans are not adopted, the agent's process group is the only way to them.
        for pid in (*descendants(os.getpid()), *(() if LINUX else [-agent])):
            try:  # noqa: SIM105
                os.kill(pid, _signal.SIGKILL)
            except OSError:
                pass
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = ended[1] if ended[0] == agent else status
        except ChildProcessError:
            return status or 0
        time.sleep(0.002)


if __name__ == "__main__":
    main()
