"""Who has a card open. An open page says so every few seconds, and is forgotten once it stops."""

from datetime import timedelta
from uuid import UUID

from django.db.models.functions import Now

from nace_review.accounts.actor import Actor
from nace_review.ledger.models import Viewing

FRESH = timedelta(seconds=12)


def note_viewing(card_id: UUID, viewer: Actor) -> None:
    Viewing.objects.filter(seen_at__lt=Now() - 10 * FRESH).delete()
    Viewing.objects.bulk_create(
        [Viewing(card=card_id, name=viewer.name, seen_at=Now())],
        update_conflicts=True,
        unique_fields=["card", "name"],
        update_fields=["seen_at"],
    )


def others_viewing(card_id: UUID, viewer: Actor) -> list[str]:
    others = Viewing.objects.filter(card=card_id, seen_at__gt=Now() - FRESH).exclude(
        name=viewer.name
    )
    return list(others.order_by("name").values_list("name", flat=True))
