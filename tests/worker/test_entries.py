"""A call is gated once, at the first method that could do its tool's work."""

import asyncio
import subprocess
import sys
import threading
from typing import Any
from uuid import uuid4

import pytest
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, Field

from gate.testing import tool_call
from tests.support.world import agent_graph, allow, node_graph


class Job(BaseModel):
    amount: int
    ref: str = Field(default_factory=lambda: uuid4().hex)


class Plain(BaseTool):
    name: str = "work"
    description: str = "Works."
    args_schema: Any = Job
    did: Any

    def _run(self, amount, ref):
        self.did.append(amount)
        return ref


class Shell(Plain):
    def invoke(self, input, config=None, **options):
        subprocess.run([sys.executable, "-c", ""], check=True)
        self.did.append(input["amount"])


class Before(Plain):
    def invoke(self, input, config=None, **options):
        self.did.append("before")
        return super().invoke({**input}, config, **options)


class Layers(Before):
    async def ainvoke(self, input, config=None, **options):
        return await asyncio.to_thread(self.invoke, input, config)

    def invoke(self, input, config=None, **options):
        return super().invoke(input, config, **options)

    def run(self, tool_input, **options):
        return super().run(tool_input, **options)


class Doubles(Plain):
    def run(self, tool_input, **options):
        tool_input["amount"] *= 2
        return super().run(tool_input, **options)


class InAThread(Plain):
    def invoke(self, input, config=None, **options):
        thread = threading.Thread(target=super().invoke, args=[input])
        thread.start()
        thread.join()


class Many(Plain):
    def stream(self, input, config=None, **options):
        self.did.append(input["amount"])
        yield from "ab"

    async def astream(self, input, config=None, **options):
        for chunk in self.stream(input):
            yield chunk

    def batch(self, inputs, config=None, **options):
        return [self.did.append(each["amount"]) for each in inputs]


class Mixin:
    def invoke(self, input, config=None, **options):
        self.did.append(input["amount"])


class Mixed(Mixin, Plain):
    pass


def set_later(did):
    class Late(Plain):
        pass

    Late.invoke = Mixin.invoke
    return Late(did=did)


def set_on_the_instance(did):
    made = Plain(did=did)
    usual = made.invoke
    object.__setattr__(made, "invoke", lambda input: did.append("before") or usual(input))
    return made


async def streamed(made, args):
    assert [chunk async for chunk in made.astream(args)] == ["a", "b"]


def invoked(made, args):
    return made.invoke(args)


@pytest.mark.parametrize(
    "make, call, expected",
    [
        (Shell, invoked, [5]),
        (Shell, lambda made, args: Shell.invoke(made, input=args), [5]),
        (Shell, lambda made, args: list(made.stream(args)), [5]),
        (Before, invoked, ["before", 5]),
        (Layers, lambda made, args: asyncio.run(made.ainvoke(args)), ["before", 5]),
        (Doubles, invoked, [10]),
        (InAThread, invoked, [5]),
        (Many, lambda made, args: list(made.stream(args)), [5]),
        (Many, lambda made, args: asyncio.run(streamed(made, args)), [5]),
        (Many, lambda made, args: made.batch([args]), [5]),
        (Mixed, invoked, [5]),
        (set_later, invoked, [5]),
        (set_on_the_instance, invoked, ["before", 5]),
    ],
)
def test_nothing_is_done_before_the_one_approval(world, make, call, expected):
    made = make(did=(did := []))
    run = world.start(node_graph(lambda state: call(made, {"amount": 4}) and None))
    card = run.card()
    assert did == []
    run.edit(card.args | {"amount": 5})
    run.ends()
    assert (did, len(run.calls)) == (expected, 1)


def test_an_input_that_is_passed_up_gets_the_default_that_was_shown(world):
    class Polite(Plain):
        async def ainvoke(self, input, config=None, **options):
            return await super().ainvoke({**input, "args": {**input["args"]}}, config, **options)

    script = [tool_call("work", amount=5)]
    run = world.start(agent_graph(script, [Polite(did=[])]), rules=allow("work"))
    assert [each["content"] for each in run.tool_messages] == [run.calls[0].args["ref"]]


class Recursive(Plain):
    def invoke(self, input, config=None, **options):
        self.did.append(input["amount"])
        return input["amount"] and self.invoke({"amount": input["amount"] - 1})


class RecursiveBody(Before):
    def _run(self, amount, ref):
        return amount and self.run({"amount": amount - 1})


def recursive_function(did):
    body = lambda amount, ref: amount and made.invoke({"amount": amount - 1})  # noqa: E731
    return (made := StructuredTool(name="work", args_schema=Job, func=body))


@pytest.mark.parametrize("make", [Recursive, RecursiveBody, recursive_function])
def test_a_tool_that_calls_itself_is_gated_again(world, make):
    made = make(did=[])
    graph = node_graph(lambda state: made.invoke({"amount": 2}) or None)
    run = world.start(graph, rules=allow("work"))
    run.ends()
    assert [call.args["amount"] for call in run.calls] == [2, 1, 0]
