"""Wraps each graph task, to learn where calls are made and to turn a pause into an interrupt."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel, _retry, _runner
from langgraph.types import _interrupt_id

from gate.core.modes import Mode, finish
from gate.errors import Halted
from gate.langchain.hook import models
from gate.langchain.hook.functions import gate_functions
from gate.langchain.hook.tools import current_place
from gate.langchain.model_calls import ModelCalls, calls_in
from gate.langchain.places import Pause, Place, Step, Tally, at, call_ids_in, here, paused_by
from gate.langchain.scopes import PAD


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
            place.model_calls.start_over()
            place.gate.attempts.retrying.add(place.namespace)
            wrote = place.gate.attempts.failed(place.namespace)
            # Its inner graphs get other checkpoints on each attempt, and a replay has the first.
            place.step.diverged |= wrote or place.model_calls.has_inner_tasks
        return reset(config)

    runner.run_with_retry, runner.arun_with_retry = run_task, arun_task
    retry._reset_interrupt_counter = before_retry
    _keep_inner_pauses()


def _keep_inner_pauses() -> None:
    """An inner graph's interrupt is an `Exception`, which `with_retry` or a handler would catch."""
    graph: Any = Pregel
    stream, astream = graph.stream, graph.astream

    def chunks(place: Place, inner: Any) -> Iterator[Any]:
        with _pausing(place):
            yield from inner

    async def async_chunks(place: Place, inner: Any) -> AsyncIterator[Any]:
        with _pausing(place):
            async with aclosing(inner):
                async for chunk in inner:
                    yield chunk

    def wrapped(method: Any, passing_on: Any) -> Any:
        @wraps(method)
        def streaming(*args: Any, **options: Any) -> Any:
            inner, place = method(*args, **options), here.get()
            return passing_on(place, inner) if place and place.tasks and place.durable else inner

        return streaming

    graph.stream, graph.astream = wrapped(stream, chunks), wrapped(astream, async_chunks)


@contextmanager
def _pausing(place: Place) -> Iterator[None]:
    try:
        yield
    except GraphInterrupt as error:
        raised = error.args[0]
        if not any(each.id in place.gate.held for each in raised):
            raise
        place.step.interrupts.update((each.id, each) for each in raised)
        raise Pause(*raised) from None


async def _run(mode: Mode, outer: Place, task: Any, body: Callable[[], Awaitable[Any]]) -> Any:
    place = _enter(outer, task)
    if not place.pausable:
        try:
            return await _attempt(mode, outer, place, body)
        except GraphInterrupt as pause:
            if place.step.namespace:
                place.step.stranded.update(each.id for each in pause.args[0])
            raise
    step = place.step
    _drop_reused_answer(task.config["configurable"])
    _count_by_scope(task.config["configurable"][PAD])
    try:
        result = await _attempt(mode, outer, place, body)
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


async def _attempt(
    mode: Mode, outer: Place, place: Place, body: Callable[[], Awaitable[Any]]
) -> Any:
    """Runs the task, and tells the ledger what its failure or its writes reveal."""
    task, gate = place.tasks[-1], place.gate
    gate_functions(task, place.model_calls.names())
    try:
        with at(place):
            result = await body()
    except Exception as error:
        # When a run's own graph fails, so does the run, and a retry goes on from its checkpoint.
        if not isinstance(error, GraphBubbleUp) and (outer.tasks or not place.durable):
            gate.attempts.failed(place.namespace if _is_called(task) else _graph_label(task))
            outer.step.diverged = True
        raise
    finally:
        gate.attempts.retrying.discard(place.namespace)
    await gate.report(mode, place, [*place.model_calls.missed, *models.missed_by(place)])
    models.give_distinct_ids(task.writes)
    return result


def _is_called(task: Any) -> bool:
    """An `@task`, which is checkpointed with its caller."""
    return task.path[-1] is True


def _graph_label(task: Any) -> str:
    """A graph that is nested in no other has no namespace, so it goes by the id of its run."""
    graph = task.config["configurable"].get("checkpoint_ns", "").rpartition("|")[0]
    return f"{graph}|" if graph else str(task.config["callbacks"].parent_run_id)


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
    called = _is_called(task)
    durable = outer.durable and (called or outer.gate.resumable(thread_id, graph))
    agents = outer.agents
    if outer.tasks and not called and graph != outer.namespace.rpartition("|")[0]:
        agents = (*agents, _name(outer, task))
    step = Step(namespace, outer.step if outer.tasks else None)
    earlier = outer.gate.past.model_calls(namespace if durable else outer.step.namespace)
    return replace(
        outer,
        step=step if durable else outer.step,
        pausable=durable,
        durable=durable,
        namespace=namespace,
        tasks=(*outer.tasks, task),
        agents=agents,
        scope=None,
        call_ids=call_ids_in(task.input),
        tally=Tally(None if durable else outer.tally),
        model_calls=ModelCalls(calls_in(task.input), outer.model_calls, earlier),
        attempts=(*outer.attempts, _graph_label(task), namespace),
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
