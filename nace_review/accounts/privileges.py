"""Who may change whom.

Operators manage accounts, but never their own, and only within the roles that they hold
themselves. Otherwise they could gain a role through a second account, or a colleague's password.
"""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from nace_review.accounts.actor import Actor, roles_of
from nace_review.accounts.models import Token
from nace_review.accounts.roles import ALL_ROLES
from nace_review.errors import Forbidden


def may_manage(actor: Actor, user: User) -> bool:
    # Not actor_of: a switched-off account holds no role now, but would once it is switched on.
    held = roles_of(user.is_superuser, user.groups.values_list("name", flat=True))
    return actor.is_operator and actor.id != user.pk and held <= actor.roles


def require_operator(actor: Actor) -> None:
    if not actor.is_operator:
        raise Forbidden("Managing accounts needs the operator role.")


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
