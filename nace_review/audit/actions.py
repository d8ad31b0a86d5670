import json
from typing import Any

from nace_review.audit.models import AuditEntry

# The same as `record`, as part of a statement whose `changed` has the subject's `id`.
RECORD_SQL = """logged AS (
    INSERT INTO audit_entry (kind, actor, subject, data)
    SELECT %(kind)s, %(actor)s, id, %(data)s FROM changed
)"""


def params(kind: str, /, *, actor: str, **data: Any) -> dict[str, str]:
    return {"kind": kind, "actor": actor, "data": json.dumps(data, default=str)}


def record(kind: str, /, *, actor: str, subject: str, **data: Any) -> None:
    """Append an entry. Call it in the transaction that makes the change."""
    AuditEntry.objects.create(subject=subject, **params(kind, actor=actor, **data))
