"""What a judge said about a call, and what a policy made of it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

DREX = "Drex"
_ROUNDING = 0.05  # of the risk. Hosts round the score and each probability.


@dataclass(frozen=True, slots=True)
class Verdict:
    risk: float
    p_destructive: float
    p_matches_request: float
    risk_levels: tuple[float, ...] = ()  # the probability of each level, lowest first
    extra: dict[str, float] = field(default_factory=dict)  # the policy's own questions, by id
    model: str = ""
    request_id: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    milliseconds: float = 0.0
    unseen: str = ""  # what bears on the call and the judge did not see, such as "a screenshot"
    judge: str = DREX  # or the name of the model that stood in for it

    @property
    def doubt(self) -> str:
        """Why this verdict can't allow a call, if it can't."""
        if self.unseen:
            return f"The judge did not see {self.unseen}, so it can't allow the call."
        if (top := len(self.risk_levels) - 1) > 0:
            expected = sum(level * p for level, p in enumerate(self.risk_levels)) / top
            if abs(expected - self.risk) > _ROUNDING:
                return (
                    f"The judge put the risk at {self.risk:.2f}, but its own probabilities "
                    f"give {expected:.2f}, so it can't allow the call."
                )
        return ""

    def limit(self, ruling: Ruling) -> Ruling:
        """The ruling made of this verdict, but a person decides what it can't allow."""
        if ruling.action is Action.ALLOW and (doubt := self.doubt):
            return Ruling(Action.ASK, Basis.UNSURE, doubt)
        return ruling

    def summary(self) -> dict[str, float]:
        """The three numbers, as a `nace_tool_approval` interrupt carries them."""
        names = ("risk", "p_destructive", "p_matches_request")
        return {name: round(getattr(self, name), 4) for name in names}

    def to_json(self) -> dict[str, Any]:
        data = {**asdict(self), "risk_levels": list(self.risk_levels)}
        if not self.unseen:
            del data["unseen"]
        if self.judge == DREX:
            del data["judge"]
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Verdict:
        return cls(**{**data, "risk_levels": tuple(data.get("risk_levels", ()))})


@dataclass(frozen=True, slots=True)
class Judgement:
    """A verdict, or the reason why there is none."""

    verdict: Verdict | None = None
    error: str = ""
    too_large: bool = False
    sent: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()  # what the judge did not get to see


class Action(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    BLOCK = "block"


class Basis(StrEnum):
    """Which line of the policy, or which guard, made a ruling."""

    RULE = "rule"
    JUDGE_FAILED = "judge_failed"
    TOO_LARGE = "too_large"
    UNSURE = "unsure"  # the judge did not see it all, or contradicted itself
    RISK = "risk"
    UNASKED_DESTRUCTIVE = "unasked_destructive"
    DESTRUCTIVE = "destructive"
    QUESTION = "question"
    DESTINATION = "destination"
    LOW_RISK = "low_risk"
    READ_ONLY = "read_only"
    KEYLESS = "keyless"
    LOCAL_ESTIMATE = "local_estimate"
    BUDGET = "budget"
    STANDING = "standing"  # it would have been held, but a standing approval covers it
    # The ledger's own, which no policy changes:
    REPEAT = "repeat"  # this run was already refused the same call
    UNKNOWN_OUTCOME = "unknown_outcome"  # it was cut off while running: run it again?
    REPLAY = "replay"  # its step is starting over, and had already changed something
    AGENT_ASKS = "agent_asks"  # the graph's own approval step wants a person
    INVALID = "invalid"  # it is malformed, or does not fit its tool's schema
    TOOL_CHANGED = "tool_changed"  # its tool's code or description changed while it waited
    LOST = "lost"  # its run lost something that no checkpoint holds, such as a shell
    RESTORED = "restored"  # its run was under way in a backup, and may have made it since
    UNGATED = "ungated"  # nothing ruled on it
    OVERRULED = "overruled"  # a person overruled the judge's block of the same call
    COVERED = "covered"  # a person approved the same call of the tool that wraps this one


JUDGED_BLOCKS = (Basis.RISK, Basis.UNASKED_DESTRUCTIVE, Basis.QUESTION)


@dataclass(frozen=True, slots=True)
class Ruling:
    action: Action
    basis: Basis
    reason: str  # one plain sentence, for the reviewer and for the model
    follows: Any = None  # the id of the earlier call that it rests on
