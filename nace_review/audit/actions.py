import json
from typing import Any

from nace_review.audit.models import Entry


def record(kind: str, /, *, actor: str, subject: str, **data: Any) -> None:
    """Append an entry. Call it in the transaction that makes the change."""
    Entry.objects.create(
        kind=kind, actor=actor, subject=subject, data=json.dumps(data, default=str)
    )
