"""How many people a held call needs, and which."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from gate.core.text import counted


@dataclass(frozen=True, slots=True)
class Approval:
    by: str
    user: int | None = None  # the account, which outlasts a change of name
    groups: Sequence[str] = ()  # that they were in at the time
    waited: float = 0  # seconds that the call had been held

    def same_person(self, other: Approval) -> bool:
        return self.by == other.by or (self.user is not None and self.user == other.user)


@dataclass(frozen=True, slots=True)
class Need:
    """What one ask rule wants."""

    approvers: int = 1
    reviewers: tuple[str, ...] = ()  # groups; with none, any reviewer of the agent
    escalate_after: int | None = None
    escalate_to: tuple[str, ...] = ()

    def groups(self, waited: float) -> tuple[str, ...]:
        """An escalation lets more people approve. It never lowers the count."""
        escalated = self.escalate_after is not None and waited >= self.escalate_after
        more = self.escalate_to if escalated and self.reviewers else ()
        return tuple(dict.fromkeys((*self.reviewers, *more)))

    def admits(self, approval: Approval) -> bool:
        groups = self.groups(approval.waited)
        return not groups or not set(groups).isdisjoint(approval.groups)

    def missing(self, approvals: Collection[Approval]) -> int:
        return max(self.approvers - sum(map(self.admits, approvals)), 0)

    def implies(self, other: Need) -> bool:
        """Whether any approvals that meet this also meet the other."""
        moments = (0, self.escalate_after or 0)
        narrower = self.reviewers and all(
            set(self.groups(waited)) <= set(other.groups(waited)) for waited in moments
        )
        return self.approvers >= other.approvers and bool(narrower or not other.reviewers)


@dataclass(frozen=True, slots=True)
class Quorum:
    """Every need must be met, so one more can only make it stricter. With none, anyone will do."""

    needs: tuple[Need, ...] = ()

    def __or__(self, other: Quorum) -> Quorum:
        return Quorum(tuple(dict.fromkeys((*self.needs, *other.needs))))

    @property
    def approvers(self) -> int:
        """The fewest people that could do."""
        return max((need.approvers for need in self.needs), default=1)

    @property
    def anyone(self) -> bool:
        """Whether one approval by any reviewer is enough."""
        return all(need.approvers == 1 and not need.reviewers for need in self.needs)

    def groups(self, waited: float = 0) -> list[str]:
        """All whose members may approve by then. With none, any reviewer may."""
        return list(dict.fromkeys(name for need in self.needs for name in need.groups(waited)))

    def met_by(self, approvals: Collection[Approval]) -> bool:
        return not any(need.missing(approvals) for need in self._binding())

    def helped_by(self, new: Approval, approvals: Collection[Approval] = ()) -> bool:
        return any(need.missing(approvals) and need.admits(new) for need in self._binding())

    def led_by(self, person: Approval) -> bool:
        """Whether they count for every rule, so that their edit takes away no other group's say."""
        return all(need.admits(person) for need in self.needs)

    def implies(self, other: Quorum) -> bool:
        mine = self._binding()
        return all(any(each.implies(need) for each in mine) for need in other._binding())

    def wanted(self, approvals: Collection[Approval] = (), waited: float = 0) -> str:
        """What is still missing, such as "1 more approval from finance"."""
        noun = "more approval" if approvals else "approval"
        return " and ".join(
            counted(count, noun) + (f" from {' or '.join(groups)}" if groups else "")
            for need in self._binding()
            for count, groups in [(need.missing(approvals), need.groups(waited))]
            if count
        )

    def to_json(self) -> list[dict[str, Any]] | None:
        return [asdict(need) for need in self.needs] or None

    @classmethod
    def from_json(cls, needs: list[dict[str, Any]] | None) -> Self:
        read = (Need(**each) for each in needs or ())
        return cls(
            tuple(
                replace(each, reviewers=tuple(each.reviewers), escalate_to=tuple(each.escalate_to))
                for each in read
            )
        )

    def _binding(self) -> list[Need]:
        """A rule that names no group sets the count for those that do."""
        least = max((need.approvers for need in self.needs if not need.reviewers), default=1)
        named = (need for need in self.needs if need.reviewers)
        kept: list[Need] = []
        for need in (replace(each, approvers=max(each.approvers, least)) for each in named):
            if not any(each.implies(need) for each in kept):
                kept = [*(each for each in kept if not need.implies(each)), need]
        return kept or [Need(least)]
