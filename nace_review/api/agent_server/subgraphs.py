"""Tells from the tasks of a run when each of its subgraphs starts and ends."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nace_review.streams.log import StreamEvent


class Subgraphs:
    def __init__(self) -> None:
        self._open: dict[tuple[str, ...], dict[str, Any]] = {}
        self._calls: dict[str, Any] = {}  # the id of a tool call, by that of its task

    def with_lifecycle(self, found: list[StreamEvent]) -> Iterator[StreamEvent]:
        for event in found:
            for depth in range(1, len(event.namespace) + 1):
                if (namespace := tuple(event.namespace[:depth])) not in self._open:
                    name, _, task = namespace[-1].partition(":")
                    facts = {"namespace": list(namespace), "graph_name": name}
                    cause = {"tool_call_id": self._calls[task]} if task in self._calls else {}
                    self._open[namespace] = facts | cause
                    yield self._event(namespace, "started")
            if event.mode == "tasks":
                yield from self._of_task(event.data)
            if event.mode == "interrupts":
                yield from (self._end(each, "interrupted") for each in reversed(list(self._open)))
            yield event

    def _of_task(self, task: dict[str, Any]) -> Iterator[StreamEvent]:
        if "result" not in task:
            given = task.get("input")
            call = given[0] if isinstance(given, list) and len(given) == 1 else given
            call = call.get("tool_call", call) if isinstance(call, dict) else None
            if isinstance(call, dict) and call.get("type") == "tool_call":
                self._calls[task["id"]] = call.get("id")
            return
        how = "failed" if task["error"] else "interrupted" if task["interrupts"] else "completed"
        for namespace in reversed(list(self._open)):
            if any(segment.endswith(f":{task['id']}") for segment in namespace):
                yield self._end(namespace, how, **{"error": task["error"]} if task["error"] else {})

    def _event(self, namespace: tuple[str, ...], what: str, **more: Any) -> StreamEvent:
        data = {"event": what, **self._open[namespace], **more}
        return StreamEvent("lifecycle", list(namespace), data, [])

    def _end(self, namespace: tuple[str, ...], how: str, **more: Any) -> StreamEvent:
        event = self._event(namespace, how, **more)
        del self._open[namespace]
        return event
