"""Gates the bare calls of a model that a node itself calls, before it gets the message."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, ToolMessage

from gate.core.modes import Mode, finish
from gate.core.values import plain, same
from gate.langchain.bare_calls import Offer, offers, revised, tool_for
from gate.langchain.binding import Bound
from gate.langchain.hook.finding import code_of, wording_of
from gate.langchain.hook.handlers import HANDED_ON, denial_of, is_bare, note_cleared
from gate.langchain.hook.retries import give_up
from gate.langchain.model_calls import ModelCall, calls_in
from gate.langchain.places import here, is_called
from gate.langchain.replies import is_refusal
from gate.langchain.write_log import WriteSpan

MAX_REFUSED = 5  # turns in a row that a model may spend on refused calls, unseen by its node


def install() -> None:
    base: Any = BaseChatModel
    invoke, ainvoke = base.invoke, base.ainvoke

    async def ruled(mode: Mode, model: Any, prompt: Any, *args: Any, **options: Any) -> Any:
        ask = partial(invoke if mode is Mode.BLOCKING else ainvoke, model)
        for _ in range(MAX_REFUSED):
            turn = partial(ask, prompt, *args, **options)
            message = await mode.either(turn, turn)
            changes, refusals = await _rule_on_message(mode, message)
            if not changes:
                return message
            cleared = revised(message, changes)
            if cleared.tool_calls:
                return _noting(cleared, refusals)
            prompt = [*model._convert_input(prompt).to_messages(), message, *refusals]
        raise denial_of(refusals[0])

    @wraps(invoke)
    def blocking(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if not _handling_task():
            return invoke(model, input, *args, **options)
        return finish(ruled(Mode.BLOCKING, model, input, *args, **options))

    @wraps(ainvoke)
    async def awaited(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        call = partial(ruled, Mode.ASYNC) if _handling_task() else ainvoke
        return await call(model, input, *args, **options)

    base.invoke, base.ainvoke = blocking, awaited
    base.stream, base.astream = _holding(base.stream, _chunks), _holding(base.astream, _achunks)


def _holding(stream: Any, passing_on: Any) -> Any:
    @wraps(stream)
    def streaming(*args: Any, **options: Any) -> Any:
        inner, task = stream(*args, **options), _handling_task()
        return passing_on(_Held(here.get(), task), inner) if task else inner

    return streaming


def _chunks(held: _Held, inner: Any) -> Iterator[Any]:
    yield from filter(held.passes, inner)
    yield from finish(held.ruled(Mode.BLOCKING))


async def _achunks(held: _Held, inner: Any) -> AsyncIterator[Any]:
    async with aclosing(inner):
        async for chunk in inner:
            if held.passes(chunk):
                yield chunk
    for chunk in await held.ruled(Mode.ASYNC):
        yield chunk


class _Held:
    """A stream's chunks from its first bare call on, which the node gets once they are ruled."""

    def __init__(self, place: Any, task: Any) -> None:
        self._place, self._task, self._chunks = place, task, list[Any]()

    def passes(self, chunk: Any) -> bool:
        begun = (ModelCall("", each["name"], {}) for each in chunk.tool_calls if each["name"])
        if self._chunks or any(is_bare(self._place, self._task, call) for call in begun):
            self._chunks.append(chunk)
        return not self._chunks

    async def ruled(self, mode: Mode) -> list[Any]:
        if not self._chunks:
            return []
        whole = self._chunks[0] + self._chunks[1:] if self._chunks[1:] else self._chunks[0]
        changes, refusals = await _rule_on_message(mode, whole)
        if not changes:
            return self._chunks
        new = vars(_noting(revised(whole, changes), refusals))
        return [AIMessageChunk(**new | {"tool_call_chunks": [], "type": "AIMessageChunk"})]


def _handling_task() -> Any:
    """The task that gets a model's message here, if it handles calls. An `@task` hands it on."""
    for task in reversed(place.tasks) if (place := here.get()) else ():
        if wording_of(task).handles_calls:
            return task
        if not is_called(task):
            break
    return None


async def _rule_on_message(mode: Mode, message: Any) -> tuple[dict[str, Any], list[ToolMessage]]:
    """The changes to a model's message, and the refusals among them."""
    place, task, changes, refusals = here.get(), _handling_task(), dict[str, Any](), list[Any]()
    given: list[dict[str, Any]] = []

    async def body(bound: Bound) -> str:
        given.append(bound.written)
        return HANDED_ON

    for call in calls_in(message):
        if not place or offers.get(call.name, Offer()).is_format or not is_bare(place, task, call):
            continue
        tool, reply = tool_for(call.name, code_of(task)), None
        place = replace(place, call_ids=())  # a model may use an id of the node's input again
        while not (given or is_refusal(reply)):
            span = WriteSpan()
            with place.flight():
                reply = await place.gate.guard(mode, place, tool, call.args, call.id or "-", body)
            if not given:  # a replay has no result to give the code, so it would be a repeat
                give_up(span)
        if not given:
            changes[call.id] = None
            refusals.append(reply)
            continue
        note_cleared(place, call, args := given.pop())
        if not same(plain(args), plain(call.args)):
            changes[call.id] = args
    return changes, refusals


def _noting(message: Any, refusals: list[ToolMessage]) -> Any:
    """Its node answers only the calls that are left, so the message itself tells of the others."""
    for each in refusals:
        text = f"\n[{each.name} was not run. {each.text}]"
        plain_text = isinstance(message.content, str)
        message.content += text if plain_text else [{"type": "text", "text": text}]
    return message
