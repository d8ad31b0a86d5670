"""Which account a Slack user acts as.

A code is shown to someone who is signed in, and comes back in a request that Slack has signed. So
both sides are proved, and nobody can be linked by opening an address that they were sent.
"""

from __future__ import annotations

import secrets
from dataclasses import asdict, dataclass
from datetime import timedelta
from hashlib import sha256

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from nace_review.accounts.actions import record_user
from nace_review.accounts.actor import Actor, actor_of
from nace_review.errors import Conflict, Forbidden, NotFound
from nace_review.notifications.models import Channel, ChannelKind, SlackCode, SlackLink

CODE_MINUTES = 10


@dataclass(frozen=True)
class SlackUser:
    # Whoever chooses a signing secret can sign any user's id, so a link holds under one secret.
    app: str
    team: str
    member: str


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def slack_channels() -> list[Channel]:
    return [each for each in Channel.objects.filter(kind=ChannelKind.SLACK) if not each.unreadable]


def apps_in_use() -> set[str]:
    return {digest(channel.secret) for channel in slack_channels()}


def link_of(who: SlackUser) -> SlackLink | None:
    return SlackLink.objects.select_related("user").filter(**asdict(who)).first()


def new_code(user: User) -> str:
    """It replaces the account's earlier one."""
    code = secrets.token_hex(10)
    terms = {"digest": digest(code), "expires_at": timezone.now() + timedelta(minutes=CODE_MINUTES)}
    SlackCode.objects.update_or_create(terms, user=user)
    return code


@transaction.atomic
def link(who: SlackUser, name: str, code: str) -> SlackLink:
    valid = SlackCode.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    found = valid.select_for_update(of=["self"]).filter(digest=digest(code.strip())).first()
    if found is None:
        raise NotFound("This code is wrong, used or too old. Get a new one.")
    terms = {"user": found.user, "name": name}
    made, new = SlackLink.objects.get_or_create(terms, **asdict(who))
    if not new:
        raise Conflict(f"You are already linked to {made.user.username}.")
    found.delete()
    _audit("user.slack_linked", made, actor_of(made.user))
    return made


@transaction.atomic
def unlink(found: SlackLink, *, acting_user: Actor) -> None:
    if acting_user.id != found.user_id and not acting_user.is_operator:
        raise Forbidden("Only its owner or an operator may end a link.")
    if SlackLink.objects.filter(id=found.id).delete()[0]:
        _audit("user.slack_unlinked", found, acting_user)


def _audit(kind: str, found: SlackLink, actor: Actor) -> None:
    record_user(kind, found.user, actor, team=found.team, member=found.member)
