"""A `try` that was written by hand, and that starts work over after a write."""

import asyncio
from contextlib import suppress
from itertools import count
from uuid import uuid4

import pytest
from langchain_core.tools import tool

from gate.testing import tool_call
from tests.support.world import agent_graph, allow, node_graph

FIVE = {"amount": 5}


def fresh():
    return {"amount": 5, "currency": uuid4().hex}


async def leaving_by_break(pay, check):
    for _ in range(3):
        try:
            check(await pay.ainvoke(fresh()))
            break
        except ValueError:
            continue


async def leaving_by_return(pay, check):
    while True:
        with suppress(ValueError):
            return check(await asyncio.wait_for(pay.ainvoke(fresh()), 30))


async def guarding_only_the_check(pay, check):
    for _ in range(3):
        reply = await pay.ainvoke(fresh())
        try:
            check(reply)
        except ValueError:
            continue
        break


async def with_a_flag(pay, check):
    done = False
    while not done:
        try:
            check(await pay.ainvoke(FIVE))
            done = True
        except ValueError:
            pass


async def if_the_reply_is_good(pay, check):
    for _ in range(3):
        with suppress(ValueError):
            if check(await pay.ainvoke(FIVE)):
                break


async def in_a_helper(pay, check):
    async def work():
        for order in [FIVE]:
            check(await pay.ainvoke(order))

    for _ in range(3):
        with suppress(ValueError):
            return await work()


async def in_the_handler(pay, check):
    try:
        check(await pay.ainvoke(FIVE))
    except ValueError:
        await pay.ainvoke(FIVE)


async def for_each_job(pay, check):
    for _job in ["rent"]:
        for _ in range(3):
            with suppress(ValueError):
                check(await pay.ainvoke(fresh()))
                break


async def around_an_agent(pay, check):
    agent = agent_graph([tool_call("pay", **fresh())], [pay])
    for _ in range(3):
        with suppress(ValueError):
            return check(await agent.ainvoke({"messages": [("user", "Pay.")]}))


LOOPS = [
    *(leaving_by_break, leaving_by_return, guarding_only_the_check, with_a_flag),
    *(if_the_reply_is_good, in_a_helper, in_the_handler, for_each_job, around_an_agent),
]


def graph_of(code, pay, failures):
    checks = count()

    def check(reply):
        if next(checks) < failures:
            raise ValueError("The reply can't be read.")
        return True

    async def work(state):
        await code(pay, check)

    return node_graph(work)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_write_that_worked_is_made_again_only_with_approval(world, pay, paid, loop):
    run = world.start(graph_of(loop, pay, failures=1), rules=allow("pay"))
    card = run.card()
    assert (card.basis, card.follows.execution, paid) == ("replay", "succeeded", [5])
    run.approve()
    run.ends()
    assert paid == [5, 5]


@pytest.mark.parametrize("pay", ["async"], indirect=True)
@pytest.mark.parametrize("loop", LOOPS)
def test_a_retry_loop_that_runs_for_one_job_after_another_needs_no_card(world, pay, paid, loop):
    async def jobs(pay, check):
        for _ in range(2):
            await loop(pay, check)

    world.start(graph_of(jobs, pay, failures=0), rules=allow("pay")).ends()
    assert paid == [5, 5]


async def skipping_what_fails(pay, check):
    for _ in range(3):
        with suppress(ValueError):
            check(await pay.ainvoke(FIVE))


async def retrying_each(pay, check):
    for _job in range(3):
        while True:
            with suppress(ValueError):
                check("before it pays")
                await pay.ainvoke(FIVE)
                break


async def retrying_a_batch(pay, check):
    for _ in range(3):
        with suppress(ValueError):
            check("before it pays")
            await pay.ainvoke(FIVE)
            return await asyncio.gather(*(pay.ainvoke(fresh()) for _ in range(2)))


async def paying_for_each_failure(pay, check):
    tries = count()
    while True:
        try:
            return 1 / (next(tries) // 3)
        except ZeroDivisionError:
            await pay.ainvoke(FIVE)


async def turning_pages(pay, check):
    pages = iter([False, False, True])
    while True:
        with suppress(ValueError):
            await pay.ainvoke(fresh())
            if next(pages):
                break


@pytest.mark.parametrize(
    "loop",
    [skipping_what_fails, retrying_each, retrying_a_batch, turning_pages, paying_for_each_failure],
)
def test_a_loop_that_means_each_of_its_writes_needs_no_card(world, pay, paid, loop):
    world.start(graph_of(loop, pay, failures=1), rules=allow("pay")).ends()
    assert paid == [5, 5, 5]


@pytest.mark.parametrize("pay", ["sync"], indirect=True)
def test_a_loop_that_catches_the_pause_itself_repeats_nothing(world, pay, paid, replaying):
    @tool
    def mail() -> str:
        """Sends the receipt."""
        return "sent"

    def work(state):
        for _ in range(3):
            with suppress(BaseException):
                pay.invoke(FIVE)
                mail.invoke({})
                break

    run = world.start(node_graph(work), rules=allow("pay"))
    run.approve()
    run.ends()
    assert (paid, len(run.calls)) == ([5], 2)


@pytest.mark.parametrize("pay", ["sync"], indirect=True)
def test_a_replay_that_fails_after_its_stored_result_asks_too(world, pay, paid, replaying):
    checks = count()

    def work(state):
        for _ in range(3):
            with suppress(ValueError):
                pay.invoke(FIVE)
                if next(checks) == 0:
                    raise ValueError
                break

    run = world.start(node_graph(work))
    run.approve()
    run.until(lambda: len(run.calls) == 2)
    assert (run.card().basis, paid) == ("replay", [5])
    run.cancel()
