"""A call made on a thread or task that runs share is ruled under the run that caused it."""

import asyncio
import queue
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from multiprocessing.pool import ThreadPool

import pytest

from gate.langchain.hook import origins
from tests.support.world import allow, node_graph

pytestmark = pytest.mark.parametrize("pay", ["sync"], indirect=True)
BLOCK = [{"tool": "*", "action": "block"}]


def settle(done, work):
    try:
        done.set_result(work())
    except Exception as error:
        done.set_exception(error)


def started(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


# Each yields a function that takes a job, and starts what it needs on first use.


@contextmanager
def by_queue(kind, start=started):
    jobs = getattr(queue, kind)()
    consumer = cache(lambda: start(lambda: [job() for job in iter(jobs.get, None)]))
    yield lambda job: (consumer(), jobs.put(job))
    jobs.put(None)


@contextmanager
def by_queue_in_a_pool():
    with ThreadPoolExecutor(1) as pool, by_queue("Queue", pool.submit) as submit:
        yield submit


@contextmanager
def by_executor():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


@contextmanager
def by_old_pool():
    pool = cache(lambda: ThreadPool(1))
    yield lambda job: pool().apply_async(job)
    pool().terminate()


@contextmanager
def by_timer():
    yield lambda job: threading.Timer(0.01, job).start()


@contextmanager
def by_done_callback():
    def submit(job):
        ready = Future()
        ready.add_done_callback(lambda _: job())
        waiting.append(ready)

    with polling(waiting := deque(), lambda ready: ready.set_result(None)) as poller:
        yield lambda job: (poller(), submit(job))


@contextmanager
def by_background_loop():
    async def do(job):
        await asyncio.to_thread(job)

    loop = asyncio.new_event_loop()
    thread = cache(lambda: started(loop.run_forever))
    yield lambda job: (thread(), asyncio.run_coroutine_threadsafe(do(job), loop))
    loop.call_soon_threadsafe(loop.stop)
    thread().join()
    loop.close()


@contextmanager
def by_asyncio_queue():
    async def consume():
        while job := await jobs.get():
            await asyncio.to_thread(job)

    jobs, consumer = asyncio.Queue(), cache(lambda: asyncio.create_task(consume()))
    yield lambda job: (consumer(), jobs.put_nowait(job))
    consumer().get_loop().call_soon_threadsafe(jobs.put_nowait, None)


@contextmanager
def polling(items, act):
    def poll():
        while not over.is_set():
            act(items.popleft()) if items else time.sleep(0.005)

    over = threading.Event()
    yield cache(lambda: started(poll))
    over.set()


@contextmanager
def two_runs(world, pay, submit, first_lasts, rules):
    """The first, which may pay, pays 1. Then the second asks to pay 2."""
    amounts, paid_once, release = count(1), threading.Event(), threading.Event()

    async def work(state):
        amount, done = next(amounts), Future()
        submit(partial(settle, done, partial(pay.invoke, {"amount": amount})))
        await asyncio.wrap_future(done)
        paid_once.set()
        if amount == 1 and first_lasts:
            await asyncio.to_thread(release.wait, 30)

    first = world.start(node_graph(work), rules=allow("pay"))
    assert paid_once.wait(30), first.row.error
    if not first_lasts:
        first.ends()
    try:
        yield world.start(node_graph(work), rules=rules) if rules else world.send(first.agent, "Go")
    finally:
        release.set()
    first.ends()
    assert first.lines() == [("pay", {"amount": 1, "currency": "EUR"}, "allowed", "succeeded")]


@pytest.mark.parametrize("first_lasts", [True, False])
@pytest.mark.parametrize(
    "way",
    [
        partial(by_queue, "Queue"),
        partial(by_queue, "SimpleQueue"),
        by_queue_in_a_pool,
        by_executor,
        by_old_pool,
        by_timer,
        by_done_callback,
        by_background_loop,
        by_asyncio_queue,
    ],
)
def test_the_second_agents_call_is_under_its_own_rules(world, pay, paid, way, first_lasts):
    with way() as submit, two_runs(world, pay, submit, first_lasts, BLOCK) as second:
        second.until(lambda: not second.row.active)
        assert [(call.args["amount"], call.status) for call in second.calls] == [(2, "blocked")]
    assert paid == [1]


def test_two_runs_of_one_agent_each_get_their_own_call(world, pay, paid):
    with by_queue("Queue") as submit, two_runs(world, pay, submit, True, None) as second:
        second.ends()
    assert ([call.args["amount"] for call in second.calls], paid) == ([2], [1, 2])


@pytest.mark.parametrize("first_lasts", [True, False])
def test_work_that_nobody_can_trace_is_refused(world, pay, paid, first_lasts, monkeypatch):
    monkeypatch.setattr(origins, "JOIN_SECONDS", 0.1)
    with polling(jobs := deque(), lambda job: job()) as poller:
        submit = lambda job: (poller(), jobs.append(job))  # noqa: E731
        with two_runs(world, pay, submit, first_lasts, BLOCK) as second:
            assert "runs may share" in second.ends("failed").error
    assert (second.calls, paid) == ([], [1])


def test_a_thread_that_its_node_joins_works_beside_another_run(world, pay, paid):
    def work(state):
        thread = started(lambda: [pay.invoke({"amount": amount}) for amount in (1, 2)])
        time.sleep(0.05)
        thread.join()

    runs = [world.start(node_graph(work)) for _ in range(2)]
    for run in runs * 2:
        run.until(lambda run=run: any(call.status == "pending" for call in run.calls))
        run.approve(run.calls[-1])
    for run in runs:
        run.until(lambda run=run: not run.row.active)
        assert (run.ends().attempts, len(run.calls)) == (1, 2)
    assert sorted(paid) == [1, 1, 2, 2]


def test_cancelling_a_run_leaves_the_shared_thread_to_the_others(world, pay, paid):
    def work(state):
        submit(partial(settle, done := Future(), partial(pay.invoke, {"amount": 5})))
        done.result()

    with by_queue("Queue") as submit:
        first = world.start(node_graph(work))
        first.card()
        first.cancel()
        world.start(node_graph(work), rules=allow("pay")).ends()
    assert paid == [5]


def test_a_token_that_runs_take_turns_with_moves_no_call_between_them(world, pay, paid):
    def use():
        token = tokens.get()
        pay.invoke({"amount": 5})
        tokens.put(token)

    def work(state):
        fill()
        started(use).join()

    tokens = queue.Queue()
    fill = cache(lambda: tokens.put(object()))
    for _ in range(3):
        run = world.start(node_graph(work), rules=allow("pay"))
        run.ends()
        assert len(run.calls) == 1


def test_a_consumer_task_that_awaits_the_tool_asks_on_the_senders_run(world, pay, paid):
    async def consume():
        for _ in range(2):
            done, args = await jobs.get()
            done.set_result(await pay.ainvoke(args))

    async def work(state):
        consumer()
        await jobs.put((done := asyncio.Future(), {"amount": next(amounts)}))
        await done

    jobs, amounts = asyncio.Queue(), count(1)
    consumer = cache(lambda: asyncio.create_task(consume()))
    world.start(node_graph(work), rules=allow("pay")).ends()
    second = world.start(node_graph(work))
    assert (second.approve().args["amount"], paid[0]) == (2, 1)
    second.until(lambda: not second.row.active)
    assert paid == [1, 2]


def test_a_batch_of_several_runs_work_is_refused(world, pay, paid):
    def consume():
        for job in [jobs.get(), jobs.get(timeout=30)]:
            job()

    def work(state):
        consumer()
        jobs.put(partial(settle, done := Future(), partial(pay.invoke, {"amount": 5})))
        done.result()

    jobs, consumer = queue.Queue(), cache(lambda: started(consume))
    for run in [world.start(node_graph(work), rules=allow("pay")) for _ in range(2)]:
        assert "runs may share" in run.ends("failed").error
    assert paid == []
