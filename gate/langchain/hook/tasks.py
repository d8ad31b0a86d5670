"""Wraps each graph task, to learn where calls are made and to turn a pause into an interrupt."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel, _retry, _runner
from langgraph.types import Interrupt, _interrupt_id

from gate.core.modes import Mode, finish
from gate.errors import Halted
from gate.langchain.hook import handlers, models
from gate.langchain.hook.finding import gate_functions, note_graph
from gate.langchain.hook.retries import give_up
from gate.langchain.hook.tools import current_place, nearest_place
from gate.langchain.model_calls import ModelCalls, calls_in, turns_in
from gate.langchain.places import (
    CallCounter,
    Pause,
    Place,
    Step,
    at,
    call_ids_in,
    here,
    is_called,
    messages_of,
    paused_by,
)
from gate.langchain.scopes import PAD
from gate.langchain.write_log import WriteSpan

Body = Callable[[Any], Awaitable[Any]]  # runs a task


def install() -> None:
    runner: Any = _runner
    run, arun = runner.run_with_retry, runner.arun_with_retry

    def run_task(task: Any, *args: Any, **options: Any) -> Any:
        async def body(task: Any) -> Any:
            return run(task, *args, **options)

        outer = current_place()
        if outer is None:
            return run(task, *args, **options)
        return finish(_run(Mode.BLOCKING, outer, task, body))

    async def arun_task(task: Any, *args: Any, **options: Any) -> Any:
        outer = current_place()
        if outer is None:
            return await arun(task, *args, **options)
        return await _run(Mode.ASYNC, outer, task, lambda task: arun(task, *args, **options))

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
    _watch_graphs()
    _hear_saved_results()


def _hear_saved_results() -> None:
    """A replay does not run an `@task` again, so a model's message comes as its saved result."""
    runner: Any = _runner
    call, acall = runner._call, runner._acall

    def heard(place: Place | None, task: Any) -> Any:
        if place and task:
            models.hear_again(place, task.writes)
        return task

    def calling(*args: Any, schedule_task: Any, **options: Any) -> Any:
        def schedule(*details: Any) -> Any:
            return heard(here.get(), schedule_task(*details))

        return call(*args, schedule_task=schedule, **options)

    def async_calling(*args: Any, schedule_task: Any, **options: Any) -> Any:
        place = here.get()

        async def schedule(*details: Any) -> Any:
            return heard(place, await schedule_task(*details))

        return acall(*args, schedule_task=schedule, **options)

    runner._call, runner._acall = calling, async_calling


def _watch_graphs() -> None:
    graph: Any = Pregel
    stream, astream = graph.stream, graph.astream

    def chunks(place: Place, own: Any, inner: Any) -> Iterator[Any]:
        with _watching(place, own):
            yield from inner

    async def async_chunks(place: Place, own: Any, inner: Any) -> AsyncIterator[Any]:
        with _watching(place, own):
            async with aclosing(inner):
                async for chunk in inner:
                    yield chunk

    def wrapped(method: Any, passing_on: Any) -> Any:
        @wraps(method)
        def streaming(own: Any, *args: Any, **options: Any) -> Any:
            inner, place = method(own, *args, **options), nearest_place()
            note_graph(own)
            # When a run's own graph fails, so does the run, and a retry goes on from a checkpoint.
            if place and (place.tasks or not here.get()):
                return passing_on(place, own, inner)
            return inner

        return streaming

    graph.stream, graph.astream = wrapped(stream, chunks), wrapped(astream, async_chunks)


@contextmanager
def _watching(place: Place, graph: Any) -> Iterator[None]:
    """Around a graph whose caller may catch what it raises, and run it again."""
    span = WriteSpan()
    place.start_over(place.step.retry_loops.enter(span.labels, graph.name))
    try:
        yield
    except GraphInterrupt as error:
        # It is an `Exception`, which `with_retry` or a handler would catch.
        raised = error.args[0]
        if not (place.durable and any(each.id in place.gate.held for each in raised)):
            raise
        place.step.interrupts.update((each.id, each) for each in raised)
        raise Pause(*raised) from None
    except (Exception, CancelledError) as error:
        if not (isinstance(error, GraphBubbleUp) or place.step.held):
            give_up(span)
        raise


async def _run(mode: Mode, outer: Place, task: Any, body: Body) -> Any:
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
        own = paused_by(error)
        if own is None and isinstance(error, Exception):
            own = _swallowed(step) or None
        if own is None:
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
        if outer.tasks and step.held:
            outer.step.inner_interrupts |= interrupts
        raise GraphInterrupt(tuple(interrupts.values())) from None
    await _complete(mode, place)
    return result


def _swallowed(step: Step) -> list[Interrupt]:
    """Pauses that the step's code caught, as `gather(return_exceptions=True)` does.

    What it went on to return or raise was made without their results.
    """
    return list((step.inner_interrupts | step.interrupts).values())


async def _attempt(mode: Mode, outer: Place, place: Place, body: Body) -> Any:
    """Runs the task, and tells the ledger what its failure or its writes reveal."""
    task, gate = place.tasks[-1], place.gate
    WriteSpan.include(place.namespace if is_called(task) else _graph_label(task))
    if not outer.tasks:  # the run has gone on, so an error handler took those failures
        failed, gate.attempts.fatal = gate.attempts.fatal, set()
        gate.attempts.given_up(failed)
    gate_functions(task, place.model_calls.names())
    try:
        with at(place), gate.activity.doing(task):
            result = await body(handlers.guarded(place, task))
    except Exception as error:
        if isinstance(error, GraphBubbleUp) or (place.pausable and _swallowed(place.step)):
            raise
        if outer.tasks or not place.durable:
            gate.attempts.failed(place.namespace if is_called(task) else _graph_label(task))
            outer.step.diverged = True
        else:
            gate.attempts.fatal.add(place.namespace)
        raise
    finally:
        gate.attempts.retrying.discard(place.namespace)
    if place.pausable and (interrupts := _swallowed(place.step)):
        answers = [write for write in task.writes if write[0] == "__resume__"]
        task.writes.clear()
        task.writes.extend(answers)
        raise Pause(*interrupts)
    missed, place.step.missed = place.step.missed, []
    await gate.report(mode, place, [*missed, *models.missed_by(place)])
    models.give_distinct_ids(task.writes)
    return result


def _graph_label(task: Any) -> str:
    """A graph that is nested in no other has no namespace, so it goes by the id of its run."""
    graph = task.config["configurable"].get("checkpoint_ns", "").rpartition("|")[0]
    return f"{graph}|" if graph else str(task.config["callbacks"].parent_run_id)


async def _complete(mode: Mode, place: Place) -> None:
    """The task ended without pausing. A call that it left behind, held, can never run."""
    place.step.completed = True
    swallowed = [entry for entry in place.step.held if place.gate.held.pop(entry.key, None)]
    if swallowed:
        await place.gate.ledger.withdraw(mode, swallowed)


def _enter(outer: Place, task: Any) -> Place:
    settings = task.config["configurable"]
    namespace = settings.get("checkpoint_ns", "")
    graph = namespace.rpartition("|")[0]
    thread_id = str(settings.get("thread_id"))
    called = is_called(task)
    durable = outer.durable and (called or outer.gate.resumable(thread_id, graph))
    agents = outer.agents
    if outer.tasks and not called and graph != outer.namespace.rpartition("|")[0]:
        agents = (*agents, _name(outer, task))
    step = Step(namespace, outer.step if outer.tasks else None)
    past, graph_run = outer.gate.past, task.config["callbacks"].parent_run_id
    earlier = past.model_calls(namespace if durable else outer.step.namespace, task.input)
    model_calls = ModelCalls(calls_in(task.input), outer.model_calls, earlier, graph_run)
    unanswered = [call for call, answer in turns_in(messages_of(task)) if answer is None]
    model_calls.conversation.recall(replace(c, gated=past.includes(c)) for c in unanswered)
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
        tally=CallCounter(None if durable else outer.tally),
        model_calls=model_calls,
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
