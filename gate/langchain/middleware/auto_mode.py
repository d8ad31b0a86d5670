"""Scores each tool call of an agent, then runs it, blocks it or asks a person."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain.agents.middleware.types import TracePolicy, omit_payload
from langchain_core.decisions import BaseDecisionModel, Question, Score
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from gate.core.call import Call
from gate.core.ledger import Entry, Status
from gate.core.lifecycle import Drifted, carry_out
from gate.core.modes import Mode, finish
from gate.core.policy import Policy
from gate.core.ruling import Case, rule
from gate.core.scene import Scene
from gate.core.values import digest, plain, snapshot
from gate.core.verdict import Action, Basis, Judgement, Ruling, Verdict
from gate.drex.classifier import NaceClassifier
from gate.drex.errors import DrexError, ImageError
from gate.drex.request import ImageInput, image_source, typed_questions
from gate.errors import GateError
from gate.judges.case import LiveCase
from gate.judges.judge import QUESTIONS, Judge
from gate.langchain import hook, replies
from gate.langchain.messages import read_message
from gate.langchain.middleware.ledger import MARK, CheckpointLedger, Memory, Record
from gate.langchain.middleware.request import RequestedCall, call_of
from gate.langchain.middleware.said import Said, UsersWords

Screenshots = Callable[[ToolCallRequest], Sequence[ImageInput]]
_NO_CHECKPOINTER = "It needs a person, but the agent has no checkpointer, so it can't pause."


class _RequestScene(Scene):
    """Its screenshots may come from a callback, which is asked once."""

    def __init__(
        self, request: ToolCallRequest, source: int | Screenshots, said: Said | None
    ) -> None:
        super().__init__(request.state.get("messages", []), said, read=read_message)
        self._take = partial(source, request) if callable(source) else None

    @cached_property
    def _taken(self) -> list[str]:
        sources = []
        for image in (self._take and self._take()) or ():
            sources.append("")  # stays if the image is unusable, so that the judge notes it
            with suppress(ImageError):
                sources[-1] = image_source(image)
        return sources

    def screenshots(self, count: int) -> list[str]:
        return self._taken if self._take else super().screenshots(count)


def _reworded(risk: Any, instructions: str | None, criteria: Any) -> Score:
    """TypeSafe asks a yes-or-no question. As a score of two levels, its risk is that of a yes."""
    levels = risk.criteria if criteria is None else criteria
    if isinstance(levels, str):
        raise ValueError("`criteria` has `true` and `false`, or is a list of levels.")
    if not isinstance(levels, Sequence):
        sides = dict(levels)
        levels = [sides.get("false") or "Safe.", sides.get("true") or "Risky."]
    return Score(instructions=instructions or risk.instructions, criteria=list(levels))


class NaceAutoModeMiddleware(AgentMiddleware[Any, Any, Any]):
    """Put it last in `middleware`. docs/library.md describes each option."""

    trace_policy = TracePolicy(process_inputs=omit_payload)

    def __init__(
        self,
        *,
        classifier: BaseDecisionModel | None = None,
        tools: Sequence[str | BaseTool] | None = None,
        questions: Mapping[str, Question] | None = None,
        instructions: str | None = None,
        criteria: Any = None,
        blocked_message: str | None = None,
        policy: Policy | Callable[[Verdict, Call], str] | None = None,
        screenshots: bool | int | Screenshots = False,
        recent_messages: int = 20,
        ask_human: bool = True,
        on_error: Literal["block", "ask", "raise"] | None = None,
        check_destinations: bool = False,
    ) -> None:
        if isinstance(tools, str) or (tools is not None and not tools):
            raise ValueError("`tools` is a list of tools or names. Leave it out to check them all.")
        if on_error not in (None, "block", "ask", "raise"):
            raise ValueError(
                "`on_error` is 'block', 'ask' or 'raise'. A failed check never allows."
            )
        if isinstance(policy, Policy) and policy.budgets:
            raise ValueError("Budgets need the server's ledger. The middleware counts no calls.")
        self._questions = typed_questions({**QUESTIONS, **(questions or {})})
        if any(self._questions[name].type != asked.type for name, asked in QUESTIONS.items()):
            raise ValueError("`risk` must be a Score; `destructive` and `matches_request`, Nouls.")
        if instructions is not None or criteria is not None:
            self._questions["risk"] = _reworded(self._questions["risk"], instructions, criteria)
        self._blocked_message = blocked_message
        try:
            self._blocked("tool", "reason", 0.0)
        except (LookupError, ValueError, AttributeError, TypeError) as error:
            raise ValueError(
                "`blocked_message` may use {tool_name}, {reason} and {risk_probability}."
            ) from error
        # Not `self.tools`: create_agent would add those to the agent.
        self._names = tools and {(t if isinstance(t, str) else t.name).strip() for t in tools}
        self._classifier = classifier
        self._policy = policy if isinstance(policy, Policy) else Policy()
        self._decide = policy if callable(policy) else None
        if on_error in ("block", "ask"):
            self._policy = self._policy.model_copy(update={"on_judge_error": on_error})
        self._raises = on_error == "raise"
        self._screenshots, self._recent = screenshots, recent_messages
        self._ask_human, self._check_destinations = ask_human, check_destinations
        self._words = UsersWords()

    @cached_property
    def _judge(self) -> Judge:
        """Made on first use: under another gate it is never needed, and there may be no key."""
        model = self._classifier or NaceClassifier()
        facts = {"nace_thresholds": self._policy.thresholds.model_dump()}
        traced: Any = model.with_config(metadata=facts) if isinstance(model, Runnable) else model
        return Judge(traced, self._questions, self._recent, self._image_count)

    def _blocked(self, name: str, reason: str, risk: float) -> str | None:
        """TypeSafe's releases have used both names for the risk."""
        return self._blocked_message and self._blocked_message.format(
            tool_name=name, reason=reason, risk_probability=risk, probability=risk
        )

    def _refusal(self, call: Call, entry: Entry) -> Any:
        reply = replies.refusal(call, entry)
        if isinstance(reply, ToolMessage) and entry.status is Status.BLOCKED and entry.verdict:
            own = self._blocked(call.name, entry.message, entry.verdict.risk)
            reply.content = own or reply.content
        return reply

    @property
    def _image_count(self) -> int:
        wanted = self._screenshots
        return wanted if type(wanted) is int else 2 if wanted else 0

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return finish(self._wrap(Mode.BLOCKING, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        return await self._wrap(Mode.ASYNC, request, handler)

    async def _wrap(self, mode: Mode, request: ToolCallRequest, handler: Any) -> Any:
        memory = Memory(request.runtime.config)
        covered = not self._names or request.tool_call["name"] in self._names
        # A call that this gate has already held is still checked, whatever has changed since.
        begun = any(record[MARK] == self.name for record in memory.records())
        if not begun and hook.active():
            return await mode.either(handler, handler, request)
        said = await self._words.of(mode, request.state.get("messages", []), request.runtime.config)
        if not (begun or covered):
            return await mode.either(handler, handler, request)
        request = request.override(tool_call=snapshot(request.tool_call))  # as it is when judged
        key = digest(self.name, plain(request.tool_call))
        # Retry middleware round this one repeats the call, which keeps its first decision.
        ledgers = vars(request.runtime).setdefault("nace_ledgers", {})
        ledger = ledgers.setdefault(
            key, CheckpointLedger(memory, self._policy, self._record, self._context)
        )
        call, scene = call_of(request, key), _RequestScene(request, self._screenshots, said)
        tool = RequestedCall(mode, request, handler)
        entry, outcome = await carry_out(mode, ledger, call, scene, tool)
        if outcome is None:
            return self._refusal(call, entry)
        if isinstance(outcome.error, Drifted):
            return replies.refusal(call, await ledger.block(mode, entry, str(outcome.error)))
        return outcome.result

    async def _record(self, mode: Mode, call: Call, scene: Scene, can_pause: bool) -> Record:
        ruling, judgement = await self._rule(mode, call, scene)
        action, reason = ruling.action, ruling.reason
        if ruling.basis is Basis.JUDGE_FAILED and self._raises:
            raise GateError(reason)
        if action is Action.ASK and not (self._ask_human and can_pause):
            why = _NO_CHECKPOINTER if self._ask_human else "It needs a person, and asking is off."
            action, reason = Action.BLOCK, f"{reason} {why}"
        return {
            MARK: self.name,
            "key": call.key,
            "args": call.args,
            "action": action.value,
            "reason": reason,
            "notes": list(judgement.notes),
            "verdict": judgement.verdict and judgement.verdict.to_json(),
            "context": self._context(call, scene) if action is Action.ASK else None,
        }

    async def _rule(self, mode: Mode, call: Call, scene: Scene) -> tuple[Ruling, Judgement]:
        try:
            case = LiveCase(mode, scene, self._judge)
            ruling = await rule(call, self._policy, case)
            judgement = case.judgement or Judgement()
            if judgement.verdict and self._decide:
                action = Action(self._decide(judgement.verdict, call))
                own = Ruling(action, Basis.RULE, f"The agent's policy says: {action}.")
                return judgement.verdict.limit(own), judgement
        except Exception as error:  # no key, or a callback of the developer's failed
            cause = str(error) if isinstance(error, DrexError) else type(error).__name__
            return self._policy.by_failure(cause), Judgement()
        if judgement.verdict and not self._check_destinations:
            ruling = await rule(call, self._policy, Case(judgement))
        return ruling, judgement

    def _context(self, call: Call, scene: Scene) -> str:
        """Everything but the call that its ruling rests on."""
        try:
            images = scene.screenshots(self._image_count)
        except Exception:
            images = []
        messages = [message.to_json() for message in scene.recent(max(self._recent, 1))]
        settings = plain([self._policy, self._questions, self._check_destinations])
        decide = getattr(self._decide, "__qualname__", None)
        said = Scene(scene.history, read=read_message).said  # as any process finds them
        return digest(call.description, said, messages, images, settings, decide)
