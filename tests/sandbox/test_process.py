import os
import signal
import subprocess
import sys
import venv

import psutil
import pytest

import gate
from tests.support.programs import wait_for

DAEMON = "int(shell('setsid env -i sleep 600 > /dev/null 2>&1 & echo $!').stdout)"


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("os._exit(3)", "exited with status 3"),
        ("sys.exit(4)", "exited with status 4"),
        ("os.kill(os.getpid(), 11)", "was killed by SIGSEGV"),
    ],
)
def test_its_ending_is_told_and_its_daemons_end_with_it(start, code, ending):
    agent = start()
    daemon = agent.value(DAEMON)
    agent.send(code)
    assert agent.answers.read() == ""
    wait_for(lambda: gone(daemon))
    assert agent.child.ending() == ending


def test_one_that_cannot_start_says_why(start, project):
    for options in ({"python": str(project / "nothing")}, {"folder": project / "nothing"}):
        agent = start(**options)
        assert agent.answers.read() == ""
        assert str(project / "nothing") in agent.child.ending()


def test_kill_ends_it_and_its_daemons_and_may_be_repeated(start):
    agent = start()
    pids = [agent.value("os.getpid()"), agent.value(DAEMON)]
    assert agent.child.pid == pids[0]
    agent.child.kill()
    wait_for(lambda: all(map(gone, pids)))
    agent.child.kill()
    assert (agent.child.ending(), agent.child.memory()) == ("was killed by SIGKILL", 0)


def test_it_can_be_killed_before_it_has_started(start):
    child = start().child
    child.kill()
    wait_for(lambda: gone(child.pid))
    assert child.ending() == "was killed by SIGKILL"


def test_a_stuck_agent_and_its_daemons_end_when_the_worker_is_killed(project, settings):
    (project / "stuck.py").write_text(
        f"import os, re\nfrom obedient import shell\ndef main(connection):\n"
        f"    print(os.getpid(), {DAEMON}, flush=True)\n    re.match('(a+)+$', 'a' * 99 + 'b')"
    )
    code = (
        "import pathlib, socket; from nace_review.sandbox.process import *\n"
        "p = pathlib.Path.cwd()\n"
        "a, b = socket.socketpair(); spawn(Launch(p, 'stuck', roots=(p,)), b, 'stuck'); input()"
    )
    env = os.environ | {
        "DJANGO_SETTINGS_MODULE": "nace_review.settings",
        "NACE_REVIEW_DATA_DIR": str(settings.DATA_DIR),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=project, env=env, **pipes) as worker:
        agent, daemon = map(int, worker.stdout.readline().split())
        worker.send_signal(signal.SIGKILL)
    wait_for(lambda: gone(agent) and gone(daemon))


def test_memory_counts_its_daemons(start):
    agent = start()
    agent.run("")
    before = agent.child.memory()
    hog = f"setsid {sys.executable} -c 'import time; x = b\"x\" * 10**8; time.sleep(600)' &"
    agent.run(f"os.system({hog!r})")
    assert 0 < before < 10**8
    wait_for(lambda: agent.child.memory() > before + 10**8)


def test_an_agent_without_a_project_has_a_folder_that_lasts(start):
    assert start(folder=None).can("echo a > note")
    assert start(folder=None).can("cat note")
    assert not start(folder=None, name="another").can("cat note")


def test_in_its_own_environment_it_gets_only_gate_and_is_confined_from_the_first(start, project):
    venv.create(project / ".venv", symlinks=True)
    (packages,) = project.glob(".venv/lib/*/site-packages")
    (packages / "early.pth").write_text(
        "import os, sys; sys.saw = os.path.exists('state/data/secret-key') and os.system("
        "'cat state/data/secret-key') == 0\n"
    )
    (project / "email.py").write_text("raise SystemExit")
    agent = start(python=str(project / ".venv/bin/python"))
    agent.run("import email, gate; from importlib.util import find_spec")
    assert agent.value("[gate.__file__, sys.saw]") == [gate.__file__, False]
    assert not agent.value("any(map(find_spec, ['django', 'nace_review', 'tree']))")


@pytest.mark.parametrize("file", ["gate.py", "gate/__init__.py"])
def test_a_projects_own_gate_is_its_own_and_ours_still_works(start, project, file):
    (project / file).parent.mkdir(exist_ok=True)
    (project / file).write_text("NAME = 'the garden gate'")
    agent = start()
    agent.run("import gate, nace_review_gate; from nace_review_gate.process import children")
    agent.run("children.refuse_tools()")  # which imports inside a function
    assert agent.value("gate.NAME") == "the garden gate"
    assert agent.value("nace_review_gate.GateError is children.GateError")
