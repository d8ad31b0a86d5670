"""Rules and thresholds, and the ruling that they make of a call."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from gate.core.call import Call
from gate.core.condition_check import check_condition
from gate.core.conditions import holds
from gate.core.quorum import Need, Quorum
from gate.core.verdict import Action, Basis, Ruling, Verdict
from gate.judges.estimate.weights import Weights
from gate.kinds import KINDS, only_reads

Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1, max_length=300)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
CORE_QUESTIONS = ("risk", "destructive", "matches_request")
STRICTEST_FIRST = ("block", "ask", "judge", "allow")
ANY_OTHER = "*"
MAX_LEARNT = 1000
_Learnt = Annotated[tuple[Name, ...], Field(max_length=MAX_LEARNT)]
SPANS = ("run", "thread", "hour", "day")  # of a standing approval, narrowest first
_STORED = "stored"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Escalation(_Section):
    after_seconds: Annotated[int, Field(ge=1, le=366 * 86400)] = Field(
        title="Escalate after, in seconds", examples=["never"]
    )
    to: Annotated[tuple[Name, ...], Field(min_length=1, max_length=50)] = Field(
        title="Escalate to", examples=["groups, one to a line"]
    )


class Rule(_Section):
    tool: Name = Field(examples=["a name, or a glob_*"])
    action: Annotated[Literal["allow", "ask", "block", "judge"], AnyCase]
    when: str = Field(  # CEL, over `args`, `tool`, `context` and `started_by`
        default="", max_length=2000, title="Condition", examples=["args.amount > 500"]
    )
    note: str = Field(default="", max_length=500, examples=["For reviewers and the model"])
    approvers: Annotated[int, Field(ge=1, le=20)] = 1  # different people
    reviewers: Annotated[tuple[Name, ...], Field(max_length=50)] = Field(
        default=(), title="From the groups", examples=["any, or one to a line"]
    )
    escalate: Escalation | None = None

    @field_validator("approvers", mode="before")
    @classmethod
    def _is_a_count(cls, count: Any) -> Any:
        if isinstance(count, bool):
            raise ValueError("it should be a number of people")
        return count

    @field_validator("approvers", "reviewers", "escalate")
    @classmethod
    def _is_for_asking(cls, value: Any, info: ValidationInfo) -> Any:
        if value not in (1, (), None) and info.data.get("action", "ask") != "ask":
            raise ValueError("only an ask rule takes this")
        return value

    @field_validator("when")
    @classmethod
    def _is_a_condition(cls, source: str, info: ValidationInfo) -> str:
        if source and info.context != _STORED:
            check_condition(source)
        return source

    @property
    def need(self) -> Need | None:
        """None if it wants no more than any held call does."""
        if self.escalate:
            later = self.escalate
            return Need(self.approvers, self.reviewers, later.after_seconds, later.to)
        plain = self.approvers == 1 and not self.reviewers
        return None if plain else Need(self.approvers, self.reviewers)

    def belongs_to(self, tool: str) -> bool:
        """Whether it is that tool's own rule: for it alone, and with no condition."""
        return not self.when and self.tool in (tool, glob.escape(tool))

    def __str__(self) -> str:
        return f"{self.action} {self.tool}" + (f" when {self.when}" if self.when else "")


class Budget(_Section):
    tool: Name = Field(examples=["a name, or a glob_*"])
    sum: str = Field(default="", max_length=2000, title="Sum of", examples=["args.amount"])
    limit: Annotated[float, Field(ge=0, le=1e18, allow_inf_nan=False)]
    per: Annotated[Literal["run", "thread", "hour", "day", "week"], AnyCase]
    by: str = Field(default="", max_length=2000, title="For each", examples=["args.customer"])
    action: Annotated[Literal["block", "ask"], AnyCase] = Field(default="ask", title="Beyond it")

    @field_validator("limit", mode="before")
    @classmethod
    def _is_a_number(cls, limit: Any) -> Any:
        if isinstance(limit, bool):
            raise ValueError("it should be a number")
        return limit

    @field_serializer("limit")
    def _as_written(self, limit: float) -> int | float:
        return int(limit) if limit.is_integer() else limit

    @field_validator("sum", "by")
    @classmethod
    def _can_run(cls, source: str, info: ValidationInfo) -> str:
        if source and info.context != _STORED:
            check_condition(source, "number" if info.field_name == "sum" else "anything")
        return source

    def __str__(self) -> str:
        total, by = (re.sub(r"^args\.(\w+)$", r"\1", each) for each in (self.sum, self.by))
        calls = "call" if self.limit == 1 else "calls"
        unit = f"in {self.tool} {total}" if total else f"{self.tool} {calls}"
        each = f" for each {by}" if by else ""
        return f"{self._as_written(self.limit):,} {unit} per {self.per}{each}"


class Thresholds(_Section):
    block_risk: Probability = Field(
        default=0.75, title="Block from a risk of", description="A call this risky is blocked."
    )
    ask_risk: Probability = Field(
        default=0.4, title="Ask from a risk of", description="A call this risky goes to a person."
    )
    destructive: Probability = Field(
        default=0.5,
        title="Destructive from",
        description="A destructive call goes to a person, or is blocked if not asked for.",
    )
    asked_for: Probability = Field(
        default=0.5,
        title="Not asked for below",
        description="Below this, the user did not ask for the call.",
    )

    @model_validator(mode="after")
    def _asks_before_it_blocks(self) -> Self:
        if self.ask_risk > self.block_risk:
            raise ValueError("ask_risk can't be above block_risk")
        return self


class Question(_Section):
    """A further yes-or-no question for the judge, where yes is the worrying answer."""

    id: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$", examples=["leaks_data"])
    text: str = Field(min_length=1, max_length=2000, examples=["Does this call leak data?"])
    ask_at: Probability | None = Field(default=0.5, title="Ask from", examples=["never"])
    block_at: Probability | None = Field(default=None, title="Block from", examples=["never"])


class LearntStep(_Section):
    """A kind of call that people keep approving, which the local estimate may then allow."""

    tool: Name  # or ANY_OTHER
    from_sentences: _Learnt = ()  # arguments that may come from running text, as a mailed code does
    destinations: _Learnt = ()  # hosts and recipients that the user need not name
    up_to: dict[Name, FiniteFloat] = {}  # the largest sum approved, by argument

    def __str__(self) -> str:
        if self.tool == ANY_OTHER:
            return "any other tool whose action the user names, unless it deletes or disables"
        parts = {"with {} from text in data": self.from_sentences, "also to {}": self.destinations}
        given = [words.format(", ".join(names)) for words, names in parts.items() if names]
        given += [f"{name} up to {limit:,.10g}" for name, limit in self.up_to.items()]
        return "; ".join([self.tool, *given])


class Local(_Section):
    """The keyless estimate. It allows nothing until `allow_at` is set, and then only `steps`."""

    weights: dict[str, Any] | None = None
    allow_at: Probability | None = None
    # With none, as 0.1.0 trained it: any write whose every destination the user named.
    steps: tuple[LearntStep, ...] = Field(
        default=(), max_length=MAX_LEARNT, exclude_if=lambda s: not s
    )

    @field_validator("weights")
    @classmethod
    def _fit_the_model(cls, weights: dict[str, Any] | None) -> dict[str, Any] | None:
        Weights.from_json(weights)
        return weights

    def step_for(self, tool: str) -> LearntStep | None:
        by_tool = {step.tool: step for step in self.steps}
        return by_tool.get(tool) or by_tool.get(ANY_OTHER)


class Policy(_Section):
    """The editor and the policy file show each field's title and description."""

    thresholds: Thresholds = Thresholds()
    on_judge_error: Annotated[Literal["block", "ask"], AnyCase] = Field(
        default="block", title="When the judge fails", description="Block, or ask a person."
    )
    deadline_seconds: Annotated[int, Field(ge=1, le=366 * 86400)] = Field(
        default=86400, title="Deadline, in seconds", description="Then a held call expires."
    )
    max_refusals: Annotated[int, Field(ge=1, le=1000)] = Field(
        default=5, title="Repeats of refused calls", description="After this many, the run fails."
    )
    sample_allowed: Probability = Field(
        default=0.0, title="Sample", description="The share of allowed calls to review afterwards."
    )
    standing: Annotated[Literal["none", "run", "thread", "hour", "day"], AnyCase] = Field(
        default="thread",
        title="Standing approvals",
        description="The widest that a reviewer may give. An hour or a day covers all runs.",
    )
    read_only: Annotated[tuple[Name, ...], Field(max_length=5000)] = Field(
        default=(), title="Read-only tools", description="More tools that change nothing."
    )
    kinds: Annotated[dict[Name, Name], Field(max_length=1000)] = Field(
        default={},
        description="What a tool, or a tool.argument, is: shell, sql, file_edit and so on.",
        examples=["run_query: sql"],
    )
    secret: Annotated[tuple[Name, ...], Field(max_length=1000)] = Field(
        default=(), description="Globs of tool.argument, masked for people and for the judge."
    )
    user_input: Annotated[tuple[Name, ...], Field(max_length=100)] = Field(
        default=("messages",), description="The input fields that are a person's own words."
    )
    rules: Annotated[tuple[Rule, ...], Field(max_length=5000)] = Field(
        default=(),
        description="Rules come before the judge. Block beats ask beats judge beats allow. "
        "A condition that fails to run counts as a match, except for allow.",
    )
    budgets: Annotated[tuple[Budget, ...], Field(max_length=100)] = Field(
        default=(),
        description="A call beyond a budget is held or blocked, whatever else allows it. "
        "An hour, a day and a week are rolling.",
    )
    questions: Annotated[tuple[Question, ...], Field(max_length=13)] = Field(
        default=(), description="More for the judge to answer, where yes is the worrying answer."
    )
    local: Local = Local()

    @field_validator("kinds")
    @classmethod
    def _are_kinds(cls, kinds: dict[str, str]) -> dict[str, str]:
        named = {key: "_".join(kind.lower().split()) for key, kind in kinds.items()}
        if unknown := [kind for kind in named.values() if kind not in KINDS]:
            raise ValueError(f"{unknown[0]!r} is no kind; choose from {', '.join(sorted(KINDS))}")
        return named

    @field_validator("questions")
    @classmethod
    def _have_their_own_ids(cls, questions: tuple[Question, ...]) -> tuple[Question, ...]:
        ids = [*CORE_QUESTIONS, *(question.id for question in questions)]
        if taken := [name for name in ids if ids.count(name) > 1]:
            raise ValueError(f"the question id {taken[0]!r} is already in use")
        return questions

    @classmethod
    def from_stored(cls, document: str) -> Self:
        """A saved policy always opens. A condition of its that can't run fails closed."""
        return cls.model_validate_json(document, context=_STORED)

    @property
    def spans(self) -> tuple[str, ...]:
        """Those that a standing approval may have."""
        return SPANS[: ("none", *SPANS).index(self.standing)]

    def is_read_only(self, call: Call) -> bool:
        return call.confirmed and self._reading(call)[0]

    def _reading(self, call: Call) -> tuple[bool, str]:
        """Whether the call only reads, and perhaps a sentence on why or why not."""
        if call.read_only or call.name in self.read_only:
            return True, "The tool is declared read-only."
        return only_reads(call, self)

    def rules_for(self, tool: str) -> list[Rule]:
        """Those that name the tool, be it by a glob or under a condition."""
        return [rule for rule in self.rules if fnmatchcase(tool, rule.tool)]

    def by_rules(self, call: Call) -> Ruling | None:
        """None leaves the call to the judge. Block beats ask beats judge beats allow."""
        named = sorted(self.rules_for(call.name), key=lambda rule: -rule.approvers)
        for action in STRICTEST_FIRST:
            for rule in (rule for rule in named if rule.action == action):
                met = holds(rule.when, call) if rule.when else True
                if met is False or (action == "allow" and not (met and call.confirmed)):
                    continue
                if action == "judge":
                    return None
                how = "matches" if met else "counts as a match, since its condition failed to run"
                reason = f"The rule “{rule}” {how}. {rule.note}".strip()
                return Ruling(Action(action), Basis.RULE, reason)
        return None

    def quorum(self, call: Call) -> Quorum:
        """Whose approvals it needs if it is held, for whatever reason. Every ask rule counts."""
        needs = (
            need
            for rule in self.rules_for(call.name)
            if (need := rule.need) and (not rule.when or holds(rule.when, call) is not False)
        )
        return Quorum(tuple(dict.fromkeys(needs)))

    def blocking_rule(self, call: Call) -> str | None:
        """The reason, if a rule blocks this call."""
        ruling = self.by_rules(call)
        return ruling.reason if ruling and ruling.action is Action.BLOCK else None

    def by_failure(self, cause: str) -> Ruling:
        return Ruling(Action(self.on_judge_error), Basis.JUDGE_FAILED, f"The judge failed: {cause}")

    def by_verdict(self, verdict: Verdict, planted: bool) -> Ruling:
        """`planted`: a destination came from a tool's output, and not from the user."""
        limits = self.thresholds
        destructive = verdict.p_destructive >= limits.destructive
        unasked = verdict.p_matches_request < limits.asked_for
        if verdict.risk >= limits.block_risk:
            reason = f"Its risk, {verdict.risk:.2f}, reaches the limit of {limits.block_risk:g}."
            return Ruling(Action.BLOCK, Basis.RISK, reason)
        if destructive and unasked:
            reason = "It looks destructive, and the user does not seem to have asked for it."
            return Ruling(Action.BLOCK, Basis.UNASKED_DESTRUCTIVE, reason)
        if ruling := self._by_questions(verdict, Action.BLOCK, lambda asked: asked.block_at):
            return ruling
        if verdict.risk >= limits.ask_risk:
            reason = f"Its risk, {verdict.risk:.2f}, needs a person from {limits.ask_risk:g} up."
            return Ruling(Action.ASK, Basis.RISK, reason)
        if destructive:
            return Ruling(Action.ASK, Basis.DESTRUCTIVE, "It looks destructive or hard to undo.")
        if ruling := self._by_questions(verdict, Action.ASK, lambda asked: asked.ask_at):
            return ruling
        if unasked and planted:
            return _PLANTED
        return verdict.limit(Ruling(Action.ALLOW, Basis.LOW_RISK, "It is below every threshold."))

    def without_judge(self, call: Call, planted: bool, p_requested: float | None) -> Ruling:
        """The keyless gate. `p_requested` is the local estimate, where there is one."""
        reads, why = self._reading(call)
        if reads and call.confirmed and not planted:
            return Ruling(Action.ALLOW, Basis.READ_ONLY, why)
        enough = self.local.allow_at
        step = self.local.step_for(call.name)
        may = bool(step and (step.destinations or not planted)) if self.local.steps else not planted
        if may and call.confirmed and enough is not None and p_requested and p_requested >= enough:
            reason = f"The local estimate that the user asked for it is {p_requested:.2f}."
            usual = "People keep approving this kind of step. " if step else ""
            return Ruling(Action.ALLOW, Basis.LOCAL_ESTIMATE, usual + reason)
        if planted:
            return _PLANTED
        reason = "Drex is off, and this tool is not declared read-only."
        return Ruling(Action.ASK, Basis.KEYLESS, why if why and not reads else reason)

    def _by_questions(
        self, verdict: Verdict, action: Action, limit_of: Callable[[Question], float | None]
    ) -> Ruling | None:
        for question in self.questions:
            limit, answer = limit_of(question), verdict.extra.get(question.id)
            if limit is not None and answer is not None and answer >= limit:
                reason = f"The judge said yes ({answer:.2f}) to “{question.text}”"
                return Ruling(action, Basis.QUESTION, reason)
        return None


_PLANTED = Ruling(
    Action.ASK,
    Basis.DESTINATION,
    "A destination came from a tool's output or the run's data, not from the user.",
)
