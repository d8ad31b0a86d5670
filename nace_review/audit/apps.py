from django.apps import AppConfig

from nace_review.periodic import every_second


class AuditConfig(AppConfig):
    name = "nace_review.audit"

    def ready(self) -> None:
        from nace_review.audit.chain import seal_on_tick

        every_second.connect(seal_on_tick)
