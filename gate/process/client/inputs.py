"""A client's config, command and updates, as LangGraph takes them."""

from __future__ import annotations

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Send, StateUpdate

from gate.process.client.request import ClientRequest
from gate.process.loading.contexts import configurable_of


def with_config(config: RunnableConfig, request: ClientRequest) -> RunnableConfig:
    """Ours wins, since it says which thread and run this is."""
    sent = request.config
    merged: Any = {name: sent[name] for name in ("tags", "recursion_limit") if sent.get(name)}
    merged["configurable"] = configurable_of(sent.get("configurable")) | config["configurable"]
    named = {"run_id": request.stream} if request.stream else {}
    merged["metadata"] = configurable_of(sent.get("metadata")) | named | config["metadata"]
    return merged


def with_options(graph: Any, request: ClientRequest) -> Any:
    changes = {
        "interrupt_before_nodes": request.interrupt_before or graph.interrupt_before_nodes,
        "interrupt_after_nodes": request.interrupt_after or graph.interrupt_after_nodes,
    }
    if limit := request.config.get("recursion_limit"):
        changes["config"] = {**(graph.config or {}), "recursion_limit": limit}
    return graph.copy({**changes, "auto_validate": False})


def at_checkpoint(config: RunnableConfig, checkpoint: dict[str, Any] | None) -> RunnableConfig:
    names = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")
    where = {name: checkpoint[name] for name in names if checkpoint and checkpoint.get(name)}
    return {**config, "configurable": {**config["configurable"], "checkpoint_ns": "", **where}}


def command_of(sent: dict[str, Any]) -> Command[Any]:
    goto, update = sent.get("goto") or [], sent.get("update")
    targets = [
        Send(each["node"], each.get("input")) if isinstance(each, dict) else each
        for each in (goto if isinstance(goto, list) else [goto])
    ]
    pairs = list(map(tuple, update)) if isinstance(update, list) else update
    return Command(resume=sent.get("resume"), update=pairs, goto=targets)


def updates_of(supersteps: list[list[dict[str, Any]]]) -> list[list[StateUpdate]]:
    def update(sent: dict[str, Any]) -> StateUpdate:
        values: Any = command_of(sent["command"]) if sent.get("command") else sent.get("values")
        return StateUpdate(values, sent.get("as_node"))

    return [list(map(update, step)) for step in supersteps]
