"""Changes to people, their roles and their tokens. Each one is audited."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone

from nace_review.accounts import links, privileges, tokens
from nace_review.accounts.actor import RESERVED_NAMES, SYSTEM, Actor
from nace_review.accounts.models import Token
from nace_review.accounts.roles import ALL_ROLES, Role
from nace_review.audit.actions import record
from nace_review.errors import Forbidden, Invalid


def check_name(name: str) -> None:
    """History names people as text, so no name may pass for another."""
    if name.lower() in RESERVED_NAMES:
        raise Invalid({"username": f"The name {name} is reserved."})
    if User.objects.filter(username__iexact=name).exists():
        raise Invalid({"username": f"There is already a user named {name}."})


def _check_fields(row: Model) -> None:
    try:
        row.clean_fields()
    except ValidationError as error:
        raise Invalid({name: " ".join(each) for name, each in error.message_dict.items()}) from None


@transaction.atomic
def add_user(
    name: str,
    groups: Iterable[str] = (),
    *,
    password: str | None = None,
    email: str = "",
    acting_user: Actor,
) -> User:
    """`groups` names roles and reviewer groups. Without a password, nobody can sign in yet."""
    privileges.require_operator(acting_user)
    user = User(username=User.normalize_username(name), email=email)
    user.set_password(password)
    _check_fields(user)
    check_name(user.username)
    user.save()
    record_user("user.added", user, acting_user)
    set_groups(user, groups, acting_user=acting_user)
    return user


@transaction.atomic
def set_groups(user: User, names: Iterable[str], *, acting_user: Actor) -> None:
    User.objects.select_for_update().get(pk=user.pk)
    before, after = set(user.groups.values_list("name", flat=True)), set(map(str, names))
    if before == after:
        return
    privileges.require_operator(acting_user)
    if roles := ALL_ROLES & (before ^ after):
        privileges.require_manager(acting_user, user)
        privileges.require_roles(acting_user, roles)
    known = {group.name: group for group in Group.objects.filter(name__in=after)}
    user.groups.set([known.get(name) or add_group(name, acting_user=acting_user) for name in after])
    changes = {"added": sorted(after - before), "removed": sorted(before - after)}
    record_user("user.roles_changed", user, acting_user, **changes)


@transaction.atomic
def update_user(user: User, *, email: str, is_active: bool, acting_user: Actor) -> None:
    stored = User.objects.select_for_update().get(pk=user.pk)
    if (stored.email, stored.is_active) == (email, is_active):
        return
    if email != stored.email or not privileges.may_switch(acting_user, stored):
        privileges.require_manager(acting_user, stored)
    User.objects.filter(pk=user.pk).update(email=email, is_active=is_active)
    record_user("user.changed", user, acting_user, email=email, active=is_active)


@transaction.atomic
def delete_user(user: User, *, acting_user: Actor) -> None:
    privileges.require_manager(acting_user, user)
    record_user("user.deleted", user, acting_user)
    user.delete()


def issue_password_link(user: User, *, acting_user: Actor) -> str:
    privileges.require_manager(acting_user, user)
    record_user("user.password_link_issued", user, acting_user)
    return links.new_password_link(user)


@transaction.atomic
def set_password(user: User, password: str, *, acting_user: Actor) -> None:
    """This ends the user's other sessions, and any link that they were sent."""
    if acting_user.id != user.pk:
        privileges.require_manager(acting_user, user)
    user.set_password(password)
    user.save(update_fields=["password"])
    record_user("user.password_set", user, acting_user)


@transaction.atomic
def reset_password(user: User, password: str, *, acting_user: Actor) -> None:
    """Whoever knew the old password could have made tokens with it, so those end too."""
    for token in tokens_ended_by_reset(user):
        revoke_token(token, acting_user=acting_user)
    set_password(user, password, acting_user=acting_user)


def tokens_ended_by_reset(user: User) -> QuerySet[Token]:
    live = user.tokens.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())
    return live if user.has_usable_password() else live.none()


def record_user(kind: str, user: User, acting_user: Actor, **data: Any) -> None:
    record(kind, actor=acting_user.name, subject=f"user:{user.username}", **data)


@transaction.atomic
def add_group(name: str, *, acting_user: Actor) -> Group:
    privileges.require_operator(acting_user)
    _check_fields(Group(name=name))
    group, created = Group.objects.get_or_create(name=name)
    if created:
        record("group.added", actor=acting_user.name, subject=f"group:{name}")
    return group


def group_in_use(group: Group) -> bool:
    """Whether it is a role, or reviews for an agent that would otherwise be open to all."""
    # Found through Django, since agents are a layer above.
    relations: Any = Group._meta.get_fields(include_hidden=True)
    return group.name in ALL_ROLES or any(
        relation.related_model._base_manager.filter(**{relation.field.name: group}).exists()
        for relation in relations
        if relation.one_to_many and relation.related_model._meta.app_label != "auth"
    )


@transaction.atomic
def delete_group(group: Group, *, acting_user: Actor) -> None:
    privileges.require_operator(acting_user)
    if group_in_use(group):
        raise Forbidden(f"The group {group.name} is in use.")
    members = sorted(group.user_set.values_list("username", flat=True))
    record("group.deleted", actor=acting_user.name, subject=f"group:{group.name}", members=members)
    group.delete()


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
    if user and acting_user != SYSTEM and acting_user.id != user.pk:
        raise Forbidden("Only its holder can create a person's token.")
    if agent_slug and not acting_user.has(Role.DEVELOPER):
        raise Forbidden("Creating an agent's token needs the developer role.")
    secret = tokens.new_secret(for_agent=bool(agent_slug))
    token = Token(name=name, user=user, agent_slug=agent_slug, expires_at=expires_at)
    token.digest, token.hint = tokens.digest_of(secret), secret[:10]
    _check_fields(token)
    token.save()
    _record_token("token.created", token, acting_user, expires_at=expires_at)
    return secret


@transaction.atomic
def revoke_token(token: Token, *, acting_user: Actor) -> None:
    found = privileges.revocable_tokens(acting_user).filter(pk=token.pk)
    if not found.exists():
        raise Forbidden("This token is not yours to revoke.")
    if found.filter(revoked_at=None).update(revoked_at=timezone.now()):
        _record_token("token.revoked", token, acting_user)


def _record_token(kind: str, token: Token, acting_user: Actor, **data: Any) -> None:
    record(kind, actor=acting_user.name, subject=f"token:{token.pk}", holder=token.holder, **data)
