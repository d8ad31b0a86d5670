from django.apps import AppConfig

from nace_review.periodic import tick


class AuditConfig(AppConfig):
    name = "nace_review.audit"

    def ready(self) -> None:
        from nace_review.audit.chain import seal_on_tick

        tick.connect(seal_on_tick)
