"""Bearer tokens: their form, and the check that every API request makes."""

import hashlib
import secrets

from nace_review import db
from nace_review.accounts.actor import Actor, person
from nace_review.client.tokens import AGENT_PREFIX, PREFIX

# Whether the row `t` of accounts_token still counts.
LIVE = "t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > statement_timestamp())"
# Last use is written at most once a minute, and by one request: the others skip the locked row.
AUTHENTICATE = f"""
WITH token AS (
    SELECT t.id, t.agent_slug, t.user_id, u.username, u.is_superuser
    FROM accounts_token t LEFT JOIN auth_user u ON u.id = t.user_id
    WHERE t.digest = %s AND {LIVE} AND u.is_active IS NOT FALSE
), used AS (
    UPDATE accounts_token SET last_used_at = statement_timestamp() WHERE id = (
        SELECT id FROM accounts_token WHERE id = (SELECT id FROM token)
          AND (last_used_at IS NULL OR last_used_at < statement_timestamp() - interval '1 minute')
        FOR UPDATE SKIP LOCKED
    )
)
SELECT token.agent_slug, token.user_id, token.username, token.is_superuser, g.id, g.name
FROM token
LEFT JOIN auth_user_groups m ON m.user_id = token.user_id
LEFT JOIN auth_group g ON g.id = m.group_id
"""


def new_secret(for_agent: bool = False) -> str:
    return (AGENT_PREFIX if for_agent else PREFIX) + secrets.token_urlsafe(32)


def bearer(header: str) -> str:
    """The secret in an Authorization header. Empty for any other scheme."""
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def authenticate(secret: str) -> Actor | None:
    rows = db.query(AUTHENTICATE, [digest_of(secret.strip())])
    if not rows:
        return None
    token = rows[0]
    if agent := token["agent_slug"]:
        return Actor(None, f"agent:{agent}", agent=agent)
    groups = {row["id"]: row["name"] for row in rows if row["id"]}
    return person(token["user_id"], token["username"], token["is_superuser"], groups)
