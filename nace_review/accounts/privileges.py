"""Who may change whom.

Operators manage accounts, but never their own, and only within the roles that they hold
themselves. Otherwise they could gain a role through a second account, or a colleague's password.
Reviewer groups and switching someone off give nobody a role, so they ask for less.
"""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from nace_review.accounts.actor import Actor, roles_of
from nace_review.accounts.models import Token
from nace_review.accounts.roles import ALL_ROLES, Role
from nace_review.errors import Forbidden


def held_roles(user: User) -> frozenset[Role]:
    # Not actor_of: a switched-off account holds no role now, but would once it is switched on.
    return roles_of(user.is_superuser, user.groups.values_list("name", flat=True))


def may_manage(actor: Actor, user: User) -> bool:
    return actor.is_operator and actor.id != user.pk and held_roles(user) <= actor.roles


def may_switch(actor: Actor, user: User) -> bool:
    """Any operator may switch off someone who is no operator."""
    switches_off = user.is_active and Role.OPERATOR not in held_roles(user)
    return may_manage(actor, user) or (actor.is_operator and switches_off)


def limits(actor: Actor, user: User) -> str:
    """What this operator may not change of this account, and why."""
    if may_manage(actor, user):
        return ""
    if actor.id == user.pk:
        why, who = "This is your own account", "another operator"
    else:
        lacking = " and ".join(sorted(held_roles(user) - actor.roles))
        why = f"{user.username} is a {lacking} and you are not"
        who = "an operator who holds all of their roles"
    also = ", or switch the account off" * may_switch(actor, user)
    return (
        f"{why}, so you can only change its reviewer groups{also}. For the rest, ask {who}, "
        "or run “nace-review users” on the server."
    )


def require_operator(actor: Actor) -> None:
    actor.require("Managing accounts", Role.OPERATOR)


def require_manager(actor: Actor, user: User) -> None:
    if not may_manage(actor, user):
        raise Forbidden(
            "An account is changed by another operator, who holds every role that it has."
        )


def require_roles(actor: Actor, group_names: Iterable[str]) -> None:
    if lacking := ALL_ROLES.intersection(group_names) - actor.roles:
        raise Forbidden(f"You cannot give a role that you lack: {', '.join(lacking)}.")


def own_tokens(actor: Actor) -> QuerySet[Token]:
    """A person's tokens; a developer also looks after those of agents."""
    mine = Q(user__in=[actor.id])
    return Token.objects.filter(mine | Q(user=None) if actor.is_developer else mine)


def revocable_tokens(actor: Actor) -> QuerySet[Token]:
    return Token.objects.all() if actor.is_operator else own_tokens(actor)
