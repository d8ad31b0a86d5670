from django.apps import AppConfig

from nace_review.periodic import every_second


class NotificationsConfig(AppConfig):
    name = "nace_review.notifications"

    def ready(self) -> None:
        from nace_review.notifications.dispatcher import on_tick

        every_second.connect(on_tick)
