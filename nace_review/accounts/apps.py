from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_save


def record_superuser(instance: Any, created: bool, **details: Any) -> None:
    """Django's `createsuperuser` gives every role without calling any action of ours."""
    from nace_review.accounts.actions import record_user
    from nace_review.accounts.actor import SYSTEM

    if created and instance.is_superuser:
        record_user("user.added", instance, SYSTEM, superuser=True)


class AccountsConfig(AppConfig):
    name = "nace_review.accounts"

    def ready(self) -> None:
        post_save.connect(record_superuser, sender="auth.User")
