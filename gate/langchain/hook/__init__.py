"""Puts the gate on the path of every LangChain tool call in this process."""

from __future__ import annotations

from functools import cache

from gate.langchain.graphs import HAS_LANGGRAPH
from gate.langchain.hook import finding, models, queues, retries, threads, tools
from gate.langchain.hook.selftest import self_test
from gate.langchain.hook.tools import current_place, set_default


@cache
def install() -> None:
    """Calls stay unchecked until a gate is applied, or set as the default."""
    tools.install()
    threads.install()
    queues.install()
    models.install()
    finding.install()
    retries.install()
    if HAS_LANGGRAPH:
        from gate.langchain.hook import own_models, saves, tasks, timeouts

        tasks.install()
        own_models.install()
        saves.install()
        timeouts.install()


def active() -> bool:
    """Whether a tool called from here would pass through a gate."""
    return current_place() is not None


__all__ = ["active", "install", "self_test", "set_default"]
