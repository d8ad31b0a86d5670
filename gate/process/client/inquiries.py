"""What only an agent's own graph can tell: its shape, and what its checkpoints hold."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelTask, StateSnapshot

from gate.process.alive import LiveState
from gate.process.client.encoding import as_json
from gate.process.client.inputs import at_checkpoint
from gate.process.connection import WorkerChannel
from gate.process.end_user import configurable_for
from gate.process.facts import RunFacts
from gate.process.loading import GraphRequest, Loaded
from gate.process.loading.contexts import configurable_of
from gate.process.saver import Saver
from gate.process.texts import Texts


async def answer(
    worker: WorkerChannel,
    loaded: Loaded,
    name: str,
    thread_id: str,
    context: Any,
    end_user: Any,
    args: dict[str, Any],
) -> Any:
    """No gate is applied, so a tool that is called meanwhile is refused."""
    given = configurable_of(context) | configurable_for(end_user)
    config: RunnableConfig = {"configurable": {**given, "thread_id": thread_id}}
    async with AsyncExitStack() as stack:
        graph = await loaded.open(GraphRequest(config, context=context, is_run=False), stack)
        reader = RunFacts("", thread_id, None, context, 0, False, False, False, [])
        saver = Saver(worker, Texts(worker), reader, LiveState())
        graph = graph.copy({"checkpointer": saver, "auto_validate": False})
        return as_json(await INQUIRIES[name](graph, config, **args))


async def state(graph: Any, config: RunnableConfig, checkpoint: Any, subgraphs: bool) -> Any:
    return _state(await graph.aget_state(at_checkpoint(config, checkpoint), subgraphs=subgraphs))


async def history(
    graph: Any, config: RunnableConfig, checkpoint: Any, before: Any, metadata: Any, limit: int
) -> Any:
    which = {"before": before and at_checkpoint(config, before), "filter": metadata, "limit": limit}
    found = graph.aget_state_history(at_checkpoint(config, checkpoint), **which)
    return [_state(snapshot) async for snapshot in found]


async def drawing(graph: Any, config: RunnableConfig, xray: bool | int) -> Any:
    return (await graph.aget_graph(config, xray=xray)).to_json()


async def schemas(graph: Any, config: RunnableConfig) -> Any:
    context = _schema(graph.get_context_jsonschema)
    whole = graph.copy({"output_channels": graph.stream_channels_asis, "auto_validate": False})
    return {
        "input_schema": _schema(graph.get_input_jsonschema),
        "output_schema": _schema(graph.get_output_jsonschema),
        "state_schema": _schema(lambda: whole.get_output_schema().model_json_schema()),
        "config_schema": context,
        "context_schema": context,
    }


async def subgraphs(graph: Any, config: RunnableConfig, namespace: Any, recurse: bool) -> Any:
    found = graph.aget_subgraphs(namespace=namespace, recurse=recurse)
    return {name: await schemas(each, config) async for name, each in found}


INQUIRIES: dict[str, Callable[..., Awaitable[Any]]] = {
    each.__name__: each for each in (state, history, drawing, schemas, subgraphs)
}


def _schema(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except Exception:  # a state may have a type that pydantic can't describe
        return None


def checkpoint_of(config: Any) -> dict[str, Any] | None:
    if not config:
        return None
    where = config["configurable"]
    names = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
    return {name: where[name] for name in names if name in where}


def _state(snapshot: StateSnapshot) -> dict[str, Any]:
    own, parent = checkpoint_of(snapshot.config), checkpoint_of(snapshot.parent_config)
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": list(map(_task, snapshot.tasks)),
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": {"checkpoint_id": None, **(own or {})},
        "parent_checkpoint": parent,
        "interrupts": snapshot.interrupts,
        "checkpoint_id": own and own.get("checkpoint_id"),
        "parent_checkpoint_id": parent and parent.get("checkpoint_id"),
    }


def _task(task: PregelTask) -> dict[str, Any]:
    inner = task.state if isinstance(task.state, StateSnapshot) else None
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": task.error and str(task.error),
        "interrupts": task.interrupts,
        "checkpoint": None if inner else checkpoint_of(task.state),
        "state": inner and _state(inner),
        "result": task.result,
    }
