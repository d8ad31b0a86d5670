"""The calls that a run made before it last paused, as far as the gate needs to know them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gate.langchain.model_calls import ModelCall


@dataclass(frozen=True, slots=True)
class PastCall:
    entry_id: str
    step: str
    name: str
    args: dict[str, Any]
    model_call_id: str | None
    wrote: bool


class Past:
    def __init__(self, calls: Iterable[PastCall] = ()) -> None:
        self._by_step: defaultdict[str, list[PastCall]] = defaultdict(list)
        self._steps: defaultdict[str, set[str]] = defaultdict(set)  # by the model's id
        for call in calls:
            if call.model_call_id and call.step:
                self._by_step[call.step].append(call)
                self._steps[call.model_call_id].add(call.step)

    def model_calls(self, step: str) -> list[ModelCall]:
        made = self._by_step.get(step, ())
        return [ModelCall(str(call.model_call_id), call.name, call.args) for call in made]

    def includes(self, model_call_id: str, under: str) -> bool:
        return any(step.startswith(under) for step in self._steps.get(model_call_id, ()))
