"""LangChain and LangGraph, under the same hook as on the server."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from gate.core.messages import Message
from gate.langchain import hook
from gate.langchain.gate import Gate
from gate.langchain.hook import cancelling, self_test
from gate.langchain.places import here
from gate.remote.ledger import caller
from gate.remote.runs import CallSite, Runs

__all__ = ["install", "self_test"]


class _OwnOutputs:
    """Those of the current thread, so that one person's results never show in another's run."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def append(self, output: Message) -> None:
        self._runs.current().outputs.append(output)

    def __iter__(self) -> Iterator[Message]:
        return iter(tuple(self._runs.current().outputs))


def install(runs: Runs) -> None:
    hook.install()
    cancelling.install(caller)
    runs.in_graph = _origin
    gate = Gate(runs)
    gate.outputs = cast(Any, _OwnOutputs(runs))
    hook.set_default(gate)


def _origin() -> CallSite:
    place = here.get()
    for task in place.tasks if place else ():  # the outermost graph that has a thread
        if (thread := task.config["configurable"].get("thread_id")) is not None:
            run = task.config["callbacks"].parent_run_id
            return CallSite(str(thread), str(run), place.namespace if place else None)
    return CallSite(task=place.namespace if place else None)
