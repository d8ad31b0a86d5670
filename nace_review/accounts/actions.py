"""Changes to people, their roles and their tokens. Each one is audited."""

from collections.abc import Iterable
from datetime import datetime

from django.contrib.auth.models import Group, User
from django.db import transaction

from nace_review.accounts import tokens
from nace_review.accounts.actor import Actor
from nace_review.accounts.models import Token
from nace_review.accounts.roles import Role
from nace_review.audit.actions import record


@transaction.atomic
def add_user(
    name: str,
    roles: Iterable[Role | str] = (),
    *,
    password: str | None = None,
    email: str = "",
    acting_user: Actor,
) -> User:
    user = User.objects.create_user(name, email, password)
    user.groups.set(Group.objects.get_or_create(name=str(role))[0] for role in roles)
    record("user.added", actor=acting_user.name, subject=f"user:{name}")
    return user


@transaction.atomic
def create_token(
    *,
    user: User | None = None,
    agent_slug: str = "",
    name: str = "",
    expires_at: datetime | None = None,
    acting_user: Actor,
) -> str:
    """Return the secret, which is not kept."""
    secret = tokens.new_secret()
    token = Token.objects.create(
        name=name,
        digest=tokens.digest_of(secret),
        hint=secret[:10],
        user=user,
        agent_slug=agent_slug,
        expires_at=expires_at,
    )
    subject = f"token:{token.pk}"
    record("token.created", actor=acting_user.name, subject=subject, holder=token.holder)
    return secret
