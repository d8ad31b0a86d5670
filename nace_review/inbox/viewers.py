"""Who is behind each open socket, read afresh for all of them at once."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache

from nace_review import db
from nace_review.accounts.actor import person
from nace_review.inbox.queue import SQL
from nace_review.runs import access
from nace_review.runs.access import RunScope


@dataclass(frozen=True)
class Credential:
    key: str = field(repr=False)  # a session's key, or a token's digest
    user_id: int
    password: str | None = field(default=None, repr=False)  # a new hash ends a session


def scopes_of(credentials: Collection[Credential]) -> dict[Credential, RunScope]:
    """Those that are missing have signed out, or have lost their token, account or roles."""
    given = {"keys": [c.key for c in credentials], "users": [c.user_id for c in credentials]}
    holders = {row["key"]: row for row in db.query(SQL.viewers, given)}
    agents = access.reviewer_groups()
    reviewed = cache(lambda rights: frozenset(access.reviewed_agents(rights, agents)))
    scopes = {}
    for credential in credentials:
        row = holders.get(credential.key)
        if row and credential.password in (None, row["password"]):
            groups = {int(number): name for number, name in (row["groups"] or {}).items()}
            actor = person(row["id"], row["username"], row["is_superuser"], groups)
            if actor.roles:
                rights = replace(actor, id=None, name="")  # which many viewers share
                scopes[credential] = RunScope.of(actor, reviewed(rights))
    return scopes
