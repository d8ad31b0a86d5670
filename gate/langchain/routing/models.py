"""Picks an agent's chat model for each run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NotRequired, TypedDict

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelChoice, ModelRequest
from langchain.chat_models import init_chat_model
from langchain_core.decisions import BaseDecisionModel

from gate.core.modes import Mode, finish
from gate.judges.judge import MAX_REQUEST
from gate.langchain.messages import read_message
from gate.langchain.routing.router import NaceRouter
from gate.masking.excerpts import text_excerpt
from gate.masking.masker import Masker


class ModelRoute(TypedDict):
    route: str  # the model that is used
    choice: str | None  # the classifier's own pick
    confidence: float | None
    probabilities: dict[str, float]
    escalated: bool
    reason: Literal["confident", "low_confidence", "error"]


class RoutedState(AgentState[Any]):
    nace_model_route: NotRequired[ModelRoute | None]


class NaceModelRouterMiddleware(AgentMiddleware[RoutedState, Any, Any]):
    """Chooses once a run, from the latest user message, and records it as `nace_model_route`.

    List the choices from the cheapest to the most able: when the classifier is unsure or fails,
    the run goes to `escalate_to`, by default the last.
    """

    state_schema = RoutedState

    def __init__(
        self,
        choices: Mapping[str, ModelChoice],
        *,
        instructions: str = "Which is the least costly model that would do this task well?",
        classifier: BaseDecisionModel | None = None,
        min_confidence: float = 0.6,
        escalate_to: str | None = None,
    ) -> None:
        self.escalate_to = escalate_to or next(reversed(list(choices)), "")
        if self.escalate_to not in choices:
            raise ValueError(f"escalate_to must be one of the choices: {list(choices)}.")
        self.router = NaceRouter(
            {label: choice.criteria for label, choice in choices.items()},
            instructions=instructions,
            classifier=classifier,
            min_confidence=min_confidence,
            fallback=self.escalate_to,
        )
        self.models = {
            label: init_chat_model(choice.model) if isinstance(choice.model, str) else choice.model
            for label, choice in choices.items()
        }

    async def choose(self, mode: Mode, request: str) -> ModelRoute:
        """The route for a user's words. A classifier's failure escalates, and is not raised."""
        try:
            routed = await self.router.choose(mode, text_excerpt(request, Masker(()), MAX_REQUEST))
        except Exception:
            return ModelRoute(
                route=self.escalate_to,
                choice=None,
                confidence=None,
                probabilities={},
                escalated=True,
                reason="error",
            )
        answer = routed["answer"]
        return ModelRoute(
            route=routed["route"],
            choice=answer.choice,
            confidence=answer.confidence,
            probabilities=answer.probabilities,
            escalated=routed["fell_back"],
            reason="low_confidence" if routed["fell_back"] else "confident",
        )

    async def _update(self, mode: Mode, state: RoutedState) -> dict[str, Any]:
        latest = next((m for m in reversed(state["messages"]) if m.type == "human"), None)
        route = None if latest is None else await self.choose(mode, read_message(latest).text)
        return {"nace_model_route": route}

    def before_agent(self, state: RoutedState, runtime: Any) -> dict[str, Any]:
        return finish(self._update(Mode.BLOCKING, state))

    async def abefore_agent(self, state: RoutedState, runtime: Any) -> dict[str, Any]:
        return await self._update(Mode.ASYNC, state)

    def _routed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        route: Any = request.state.get("nace_model_route")
        if not route:
            return request
        # The choices may have changed while the run was paused.
        label = route["route"] if route["route"] in self.models else self.escalate_to
        return request.override(model=self.models[label])

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return handler(self._routed(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await handler(self._routed(request))
