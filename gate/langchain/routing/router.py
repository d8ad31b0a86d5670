"""A router for chains, and a conditional edge for graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from langchain_core.decisions import BaseDecisionModel, Choice, ChoiceAnswer
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable
from langchain_core.runnables.config import merge_configs

from gate.core.modes import Mode, finish
from gate.drex.answers import check_answers
from gate.drex.classifier import NaceClassifier
from gate.errors import GateError

HUMAN_REVIEW = "human_review"
Routes = Mapping[str, Any] | Sequence[str]


class Unsure(GateError):
    """The answer was below `min_confidence`, and the router has no fallback."""


class Routed(TypedDict):
    route: str
    answer: ChoiceAnswer
    fell_back: bool


class NaceRouter(Runnable[Any, Routed]):
    """Picks one of `routes`: labels, with or without a description of each.

    `state` picks what the classifier reads from the input. A classifier's error is raised.
    """

    def __init__(
        self,
        routes: Routes,
        *,
        instructions: str = "Which route suits this input best?",
        classifier: BaseDecisionModel | None = None,
        min_confidence: float = 0.0,
        fallback: str | None = None,
        state: Callable[[Any], Any] = lambda given: given,
    ) -> None:
        if not routes or isinstance(routes, str):
            raise ValueError("Give the routes as a list of labels, or a dict of descriptions.")
        if not 0 <= min_confidence <= 1:
            raise ValueError("min_confidence must be between 0 and 1.")
        criteria = dict(routes) if isinstance(routes, Mapping) else dict.fromkeys(routes)
        self.question = Choice(instructions=instructions, criteria=criteria)
        self.classifier = classifier or NaceClassifier()
        self.min_confidence, self.fallback, self.state = min_confidence, fallback, state

    async def choose(self, mode: Mode, given: Any, config: RunnableConfig | None = None) -> Routed:
        questions = {"route": self.question}
        request = {"state": self.state(given), "questions": questions}
        model = self.classifier
        facts = {"nace_thresholds": {"min_confidence": self.min_confidence}}
        config = merge_configs(config, {"metadata": facts})
        response = await mode.either(model.invoke, model.ainvoke, request, config)
        check_answers(questions, response)
        answer = response.choices["route"]
        if answer.confidence >= self.min_confidence:
            return Routed(route=answer.choice, answer=answer, fell_back=False)
        if self.fallback is None:
            raise Unsure(
                f"The best route, {answer.choice!r}, has a confidence of {answer.confidence:.2f}, "
                f"below {self.min_confidence:g}, and the router has no fallback."
            )
        return Routed(route=self.fallback, answer=answer, fell_back=True)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Routed:
        return finish(self.choose(Mode.BLOCKING, input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Routed:
        return await self.choose(Mode.ASYNC, input, config)

    def branch(self, branches: Mapping[str, Any], default: Any = None) -> Runnable[Any, Any]:
        """Runs the chosen route's runnable, or else `default`, on the original input."""
        labels = {*self.question.criteria, *([] if self.fallback is None else [self.fallback])}
        if unknown := branches.keys() - labels:
            raise ValueError(f"These branches are not routes: {sorted(unknown)}.")
        if default is None and (missing := labels - branches.keys()):
            raise ValueError(f"These routes have no branch or default: {sorted(missing)}.")
        runnables = {label: coerce_to_runnable(branches.get(label, default)) for label in labels}
        # A RunnableLambda that returns a runnable calls it with the same input.
        return self._then(runnables.__getitem__, "nace_branch")

    def _then(self, use: Callable[[str], Any], name: str) -> Runnable[Any, Any]:
        def blocking(given: Any, config: RunnableConfig) -> Any:
            return use(self.invoke(given, config)["route"])

        async def awaitable(given: Any, config: RunnableConfig) -> Any:
            return use((await self.ainvoke(given, config))["route"])

        return RunnableLambda(blocking, awaitable, name=name)


def nace_conditional_edge(
    routes: Routes, *, min_confidence: float, fallback: str = HUMAN_REVIEW, **options: Any
) -> Runnable[Any, str]:
    """A path for `add_conditional_edges`. The other options are those of `NaceRouter`."""
    router = NaceRouter(routes, min_confidence=min_confidence, fallback=fallback, **options)
    return router._then(str, "nace_conditional_edge")
