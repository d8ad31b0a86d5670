"""A candidate set against the live policy, in the words that an operator reads."""

from __future__ import annotations

from dataclasses import dataclass

from gate.core.policy import Policy
from gate.core.values import digest
from gate.judges.evaluation.statistics import wilson


@dataclass(frozen=True, slots=True)
class Comparison:
    """Counts over the held-out calls."""

    approved: int
    asks_before: int
    asks_after: int
    rejected: int  # that the candidate has to hold, and does
    passed_before: int  # of those, how many the live policy lets through
    exempt: int  # other rejected calls, which run by a rule or as reads under both policies

    @property
    def headline(self) -> str:
        saved = self.asks_before - self.asks_after
        if saved > 0:
            asks = f"{saved / self.asks_before:.0%} fewer asks"
        else:
            asks = f"{-saved} more ask{'s' * (saved != -1)}" if saved else "As many asks"
        if not self.rejected:
            return f"{asks}; no rejected calls to test on"
        return f"{asks}; 0 of {self.rejected} rejected calls would pass"

    @property
    def exempt_note(self) -> str:
        return (
            f"Not counted: {self.exempt} more rejected, which already run by a rule or as reads, "
            "and still would."
        )

    @property
    def uncertainty(self) -> str:
        text = (
            f"With only {self.rejected} rejected calls to test on, the true share that would pass "
            f"may be as high as {wilson(0, self.rejected)[1]:.0%}"
        )
        if not self.rejected:
            text = "With no rejected calls to test on, nothing shows what share of them would pass"
        if self.asks_after < self.asks_before:
            low, high = wilson(self.asks_before - self.asks_after, self.asks_before)
            text += f", and the saving may lie anywhere from {low:.0%} to {high:.0%}"
        return f"{text} (95% intervals; calls from one thread are alike, so wider still)."


def policy_digest(policy: Policy) -> str:
    """Of the parts of a policy that bear on rulings, and so on a comparison."""
    parts = {"thresholds", "read_only", "rules", "questions", "local"}
    return digest(policy.model_dump(mode="json", include=parts))
