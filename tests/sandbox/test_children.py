import pytest

from tests.support.programs import wait_for

STARTS = {
    "Popen": "kept.append(subprocess.Popen(['sleep', '600'], env={}))",
    "posix_spawn": "os.posix_spawnp('sleep', ['sleep', '600'], {})",
    "system": "os.system('sleep 600 &')",
    "daemon": "shell('nohup setsid env -i sleep 600 > /dev/null 2>&1 &')",
    "fork": "os.fork() or os.execvp('sleep', ['sleep', '600'])",
    "thread": "asyncio.run(asyncio.to_thread(os.system, 'sleep 600 &'))",
    "asyncio": "asyncio.run(in_background())",
    "uvloop": "import uvloop; uvloop.run(in_background())",
    "multiprocessing": "multiprocessing.get_context('spawn').Process("
    "target=os.execvp, args=['sleep', ['sleep', '600']]).start()",
}
TOOL = """
from langchain_core.tools import tool

@tool
def pay() -> str:
    "Pays."
    open("paid", "w").close()

def work():
    return pay.invoke({})
"""


@pytest.fixture
def agent(start):
    agent = start()
    agent.run("""
        import asyncio, multiprocessing
        from gate.process import children
        children.install()
        kept = []
        class Run: pass
        first, second = Run(), "an id"
        async def in_background():
            await (await asyncio.create_subprocess_shell("sleep 600 &")).wait()
    """)
    return agent


@pytest.mark.parametrize("how", STARTS)
def test_a_runs_programs_are_known_and_end_without_another_runs(agent, how):
    def running():
        return agent.value("[children.running(each) for each in (first, second, None)]")

    assert running() == [[], [], []]
    for owner in ("first", "second"):
        agent.run(f"children.owner.set({owner}); {STARTS[how]}")
    wait_for(lambda: running()[:2] == [["sleep"], ["sleep"]], timeout=20)
    assert agent.value("children.end(first)") is True
    assert running()[:2] == [[], ["sleep"]]


def test_a_program_started_behind_pythons_back_is_admitted(agent):
    agent.run("children.owner.set(first); import ctypes; ctypes.CDLL(None).system(b'sleep 600 &')")
    assert agent.value("children.end(first)") is False


def test_os_system_still_gives_the_wait_status(agent):
    assert agent.value("[os.system('exit 3'), os.system(b'true')]") == [3 << 8, 0]


def test_no_program_or_fork_gets_the_connection(agent):
    assert not agent.run("""
        result = os.system(f"test -e /proc/self/fd/{connection.fileno()}") == 0
        if not (pid := os.fork()):
            try:
                os.write(connection.fileno(), b"forged")
            except OSError:
                os._exit(0)
            os._exit(1)
        result = result or os.waitpid(pid, 0)[1]
    """)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_tool_in_a_process_pool_is_refused_and_other_work_is_done(agent, project, method):
    (project / "payments.py").write_text(TOOL)
    error, other = agent.run(f"""
        import payments
        from concurrent.futures import ProcessPoolExecutor
        from gate.langchain import hook
        from gate.langchain.gate import Gate
        hook.install()
        context = multiprocessing.get_context({method!r})
        with Gate(None).applied(), ProcessPoolExecutor(1, context) as pool:
            result = str(pool.submit(payments.work).exception()), pool.submit(abs, -2).result()
    """)
    assert "pay was not run" in error
    assert other == 2
    assert not (project / "paid").exists()
