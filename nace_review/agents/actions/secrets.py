"""Remembers the marks of secrecy that an agent loses, so that nothing once masked is shown."""

from __future__ import annotations

from collections.abc import Iterable

from nace_review.agents.models import FormerSecret


def retire_secrets(agent_id: int, before: Iterable[str], after: Iterable[str]) -> None:
    FormerSecret.objects.bulk_create(
        [FormerSecret(agent_id=agent_id, pattern=each) for each in sorted({*before} - {*after})]
    )
