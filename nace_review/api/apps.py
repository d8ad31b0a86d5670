from django.apps import AppConfig

from nace_review.periodic import every_second


class ApiConfig(AppConfig):
    name = "nace_review.api"

    def ready(self) -> None:
        from nace_review.api.agent_server.schedules import tick
        from nace_review.api.agent_server.starting import start_due

        every_second.connect(start_due)
        every_second.connect(tick)
