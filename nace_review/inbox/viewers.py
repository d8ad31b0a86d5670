"""Who is behind each open socket, read afresh for all of them at once."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from nace_review import db
from nace_review.accounts import tokens
from nace_review.accounts.actor import Actor, person
from nace_review.runs import access
from nace_review.runs.access import Scope

_HOLDERS = f"""
WITH valid AS (
    SELECT key, user_id FROM unnest(%(keys)s::text[], %(users)s::bigint[]) AS given (key, user_id)
    WHERE EXISTS (SELECT FROM django_session WHERE session_key = key AND expire_date > now())
       OR EXISTS (SELECT FROM accounts_token t WHERE digest = key AND {tokens.LIVE})
)
SELECT valid.key, u.id, u.username, u.is_superuser, u.password, (
    SELECT json_object_agg(g.id, g.name) FROM auth_user_groups m
    JOIN auth_group g ON g.id = m.group_id WHERE m.user_id = u.id
) AS groups
FROM valid JOIN auth_user u ON u.id = valid.user_id AND u.is_active
"""
_AGENTS = f"SELECT a.id, {access.GROUPS_SQL} AS groups FROM agents_agent a"


@dataclass(frozen=True)
class Credential:
    key: str = field(repr=False)  # a session's key, or a token's digest
    user_id: int
    password: str | None = field(default=None, repr=False)  # a new hash ends a session


def scopes_of(credentials: Collection[Credential]) -> dict[Credential, Scope]:
    """Those that are missing have signed out, or have lost their token, account or roles."""
    given = {"keys": [c.key for c in credentials], "users": [c.user_id for c in credentials]}
    holders = {row["key"]: row for row in db.query(_HOLDERS, given)}
    agents = db.query(_AGENTS)
    known: dict[object, frozenset[int]] = {}

    def scope(actor: Actor) -> Scope:
        if (groups := (actor.is_reviewer, actor.group_ids)) not in known:
            known[groups] = frozenset(a["id"] for a in agents if access.reviews(actor, a["groups"]))
        return Scope.of(actor, known[groups])

    scopes = {}
    for credential in credentials:
        row = holders.get(credential.key)
        if row and credential.password in (None, row["password"]):
            groups = {int(number): name for number, name in (row["groups"] or {}).items()}
            actor = person(row["id"], row["username"], row["is_superuser"], groups)
            if actor.roles:
                scopes[credential] = scope(actor)
    return scopes
