"""Wraps each graph task, to learn where calls are made and to turn a pause into an interrupt."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.pregel import _retry, _runner
from langgraph.types import _interrupt_id

from gate.errors import Halted
from gate.hook.tools import current_place
from gate.modes import Mode, finish
from gate.places import Place, Step, Tally, at, call_ids_in, paused_by
from gate.scopes import PAD


def install() -> None:
    runner: Any = _runner
    run, arun = runner.run_with_retry, runner.arun_with_retry

    def run_task(task: Any, *args: Any, **options: Any) -> Any:
        async def body() -> Any:
            return run(task, *args, **options)

        outer = current_place()
        if outer is None:
            return run(task, *args, **options)
        return finish(_run(Mode.BLOCKING, outer, task, body))

    async def arun_task(task: Any, *args: Any, **options: Any) -> Any:
        outer = current_place()
        if outer is None:
            return await arun(task, *args, **options)
        return await _run(Mode.ASYNC, outer, task, lambda: arun(task, *args, **options))

    retry: Any = _retry
    reset = retry._reset_interrupt_counter

    def before_retry(config: Any) -> Any:
        if place := current_place():
            place.tally.start_over()
        return reset(config)

    runner.run_with_retry, runner.arun_with_retry = run_task, arun_task
    retry._reset_interrupt_counter = before_retry


async def _run(mode: Mode, outer: Place, task: Any, body: Callable[[], Awaitable[Any]]) -> Any:
    place = _enter(outer, task)
    if not place.pausable:
        try:
            with at(place):
                return await body()
        except GraphInterrupt as pause:
            if place.step.namespace:
                place.step.stranded.update(each.id for each in pause.args[0])
            raise
    step = place.step
    _drop_reused_answer(task.config["configurable"])
    _count_by_scope(task.config["configurable"][PAD])
    try:
        with at(place):
            result = await body()
    except BaseException as error:
        if (own := paused_by(error)) is None:
            if isinstance(error, Exception):
                await _complete(mode, place)
            raise
        if any(each.id in step.stranded for each in own):
            raise Halted(
                "An inner graph that keeps no checkpoints raised an interrupt, so no answer could "
                "reach it. Compile it without `checkpointer=False`."
            ) from None
        # Siblings finish and are recorded first, so that all of a turn's cards come together.
        await mode.until(lambda: not step.in_flight)
        step.paused = True
        outer.step.held += step.held
        for each in own:
            place.gate.askers.setdefault(each.id, place.via)
        interrupts = {each.id: each for each in own} | step.interrupts
        raise GraphInterrupt(tuple(interrupts.values())) from None
    await _complete(mode, place)
    return result


async def _complete(mode: Mode, place: Place) -> None:
    """The task ended without pausing. If it swallowed a pause, that call can never run."""
    place.step.completed = True
    swallowed = [entry for entry in place.step.held if place.gate.held.pop(entry.key, None)]
    if swallowed:
        await place.gate.ledger.withdraw(mode, swallowed)


def _enter(outer: Place, task: Any) -> Place:
    settings = task.config["configurable"]
    namespace = settings.get("checkpoint_ns", "")
    graph = namespace.rpartition("|")[0]
    thread_id = str(settings.get("thread_id"))
    called = task.path[-1] is True  # a `@task`, which is checkpointed with its caller
    durable = outer.durable and (called or outer.gate.resumable(thread_id, graph))
    agents = outer.agents
    if outer.tasks and not called and graph != outer.namespace.rpartition("|")[0]:
        agents = (*agents, _name(outer, task))
    return replace(
        outer,
        step=Step(namespace) if durable else outer.step,
        pausable=durable,
        durable=durable,
        namespace=namespace,
        tasks=(*outer.tasks, task),
        agents=agents,
        scope=None,
        call_ids=call_ids_in(task.input),
        tally=Tally(None if durable else outer.tally),
    )


def _name(outer: Place, task: Any) -> str:
    """An inner graph is known by its own name, or by the tool or the node that runs it."""
    own, above = (
        t.config.get("metadata", {}).get("lc_agent_name") for t in (task, outer.tasks[-1])
    )
    if own and own != above:
        return str(own)
    in_tool = outer.parent and outer.parent.step == outer.step.namespace
    return outer.parent.name if outer.parent and in_tool else str(outer.tasks[-1].name)


def _count_by_scope(pad: Any) -> None:
    """On the task's own pad, since a tool may hand an inner graph the task's config."""

    def number(name: str, by_task: Callable[[], int]) -> int:
        place = current_place()
        return place.scope.number(name) if place and place.scope else by_task()

    for name in ("subgraph_counter", "call_counter"):
        object.__setattr__(pad, name, partial(number, name, getattr(pad, name)))


def _drop_reused_answer(settings: dict[str, Any]) -> None:
    """LangGraph gives the answer to a task's first question to its next, if that is sent again.

    After a crash it is sent again, since nobody can know that it had arrived.
    """
    sent, answers = settings.get("__pregel_resume_map"), settings[PAD].resume
    if sent and len(answers) > 1:
        first, last = (_interrupt_id(settings["checkpoint_ns"], n) for n in (0, len(answers) - 1))
        if first in sent and last not in sent:
            answers.pop()
