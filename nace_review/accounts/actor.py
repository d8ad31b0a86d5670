"""Whoever acts: a person, an agent's token, or the system."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nace_review.accounts.roles import ALL_ROLES, Role
from nace_review.errors import Forbidden


@dataclass(frozen=True)
class Actor:
    id: int | None
    name: str
    roles: frozenset[Role] = frozenset()
    group_ids: frozenset[int] = frozenset()
    agent: str = ""
    group_names: frozenset[str] = frozenset()

    def has(self, *roles: Role) -> bool:
        """Whether any of these roles is held."""
        return not self.roles.isdisjoint(roles)

    def require(self, doing: str, *roles: Role) -> None:
        if not self.has(*roles):
            raise Forbidden(f"{doing} needs the {' or '.join(roles)} role.")

    @property
    def is_reviewer(self) -> bool:
        return Role.REVIEWER in self.roles

    @property
    def is_operator(self) -> bool:
        return Role.OPERATOR in self.roles

    @property
    def is_developer(self) -> bool:
        return Role.DEVELOPER in self.roles


SYSTEM = Actor(None, "system", ALL_ROLES)
ANONYMOUS = Actor(None, "anonymous")
RESERVED_NAMES = (SYSTEM.name, ANONYMOUS.name, "gate")  # the gate is the actor of each ruling


def roles_of(is_superuser: bool, group_names: Iterable[str]) -> frozenset[Role]:
    names = set(group_names)
    return frozenset(role for role in Role if is_superuser or role in names)


def person(user_id: int, name: str, is_superuser: bool, groups: Mapping[int, str]) -> Actor:
    names = frozenset(groups.values())
    return Actor(user_id, name, roles_of(is_superuser, names), frozenset(groups), group_names=names)


def actor_of(user: Any) -> Actor:
    if not user.is_active:
        return ANONYMOUS
    groups = dict(user.groups.values_list("id", "name"))
    return person(user.pk, user.username, user.is_superuser, groups)
