"""The calls that a run made before it last paused, as far as the gate needs to know them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from gate.langchain.model_calls import ModelCall, planned_in


@dataclass(frozen=True, slots=True)
class PastCall:
    entry_id: str
    step: str
    name: str
    args: dict[str, Any]
    model_call_id: str | None
    wrote: bool
    key: str


class Past:
    def __init__(self, calls: Iterable[PastCall] = ()) -> None:
        self._by_step: defaultdict[str, list[PastCall]] = defaultdict(list)
        self._made: set[tuple[str, str]] = set()
        self.keys: set[str] = set()
        for call in calls:
            self.keys.add(call.key)
            if call.model_call_id and call.step:
                self._by_step[call.step].append(call)
                self._made.add((call.model_call_id, call.name))

    def model_calls(self, step: str, state: Any) -> list[ModelCall]:
        """What a step had made, and what its input plans, which a model may have asked for."""
        made = (
            ModelCall(str(c.model_call_id), c.name, c.args, recorded=True)
            for c in self._by_step.get(step, ())
        )
        # With no sign of a model, a planned call is gated but answers nobody: its refusal raises.
        planned = (replace(call, gated=not self._made) for call in planned_in(state))
        return [*made, *planned]

    def includes(self, call: ModelCall) -> bool:
        return (call.id, call.name) in self._made
