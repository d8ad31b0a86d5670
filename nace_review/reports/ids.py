"""Ids are UUIDv7, so a span of time is a range of the primary key."""

from datetime import datetime
from uuid import UUID

FIRST = UUID(int=0)


def id_at(moment: datetime) -> UUID:
    """An id below every one made from that moment on."""
    return UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)
