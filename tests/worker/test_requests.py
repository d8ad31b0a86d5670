"""Agent code can write to its process's socket, and still can't clear a call."""

import random

import pytest

from gate.core.modes import Mode
from gate.process import children, wire
from tests.support.world import node_graph


def from_inside(world, name, **args):
    """Makes this request for a call of its own that is still pending."""

    async def work(state):
        run = children.owner.get()
        call = {"name": "pay", "args": {"amount": 5}, "key": "mine"}
        entry = await run.worker.ask(Mode.ASYNC, "submit", call=call, history=[])
        await run.worker.ask(Mode.ASYNC, name, id=entry["id"], **args)

    return world.start(node_graph(work))


ENDING = {"packed": None, "output": None, "alive": []}


@pytest.mark.parametrize(
    "name, args",
    [
        ("decide", {"type": "approve"}),
        ("_entry", {}),
        ("finish", {"execution": "started", **ENDING}),
        ("wait", {"alive": 5}),
    ],
)
def test_what_is_no_request_fails_the_run_and_clears_nothing(world, name, args):
    run = from_inside(world, name, **args)
    run.ends("failed")
    assert run.lines() == [("pay", {"amount": 5}, "cancelled", "not_run")]


@pytest.mark.parametrize("seed", range(20))
def test_any_value_crosses_the_socket_in_any_pieces(seed):
    chance = random.Random(seed)

    def value(depth):
        if depth and chance.random() < 0.7:
            items = [value(depth - 1) for _ in range(chance.randrange(4))]
            return chance.choice([items, {f"\0{n}": each for n, each in enumerate(items)}])
        return chance.choice([None, 10**30, 1e20, "\ud800\0é", b"", chance.randbytes(300), True])

    frames = [wire.Frame(number, 0, "name", value(4)) for number in range(5)]
    data, reader, found = b"".join(map(wire.encode, frames)), wire.Reader(), []
    while data:
        size = chance.randint(1, 200)
        found, data = [*found, *reader.feed(data[:size])], data[size:]
    assert found == frames
