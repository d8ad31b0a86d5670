"""Bearer tokens: their form, and the check that every API request makes."""

import hashlib
import secrets

from nace_review import db
from nace_review.accounts.actor import Actor, person
from nace_review.client.tokens import AGENT_PREFIX, PREFIX

# Whether the row `t` of accounts_token still counts.
LIVE = "t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > statement_timestamp())"
SQL = db.statements(__file__, live=LIVE)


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
    rows = db.query(SQL.authenticate, [digest_of(secret.strip())])
    if not rows:
        return None
    token = rows[0]
    if agent := token["agent_slug"]:
        return Actor(None, f"agent:{agent}", agent=agent)
    groups = {row["id"]: row["name"] for row in rows if row["id"]}
    return person(token["user_id"], token["username"], token["is_superuser"], groups)
