from django.apps import AppConfig

from nace_review.periodic import tick


class NotificationsConfig(AppConfig):
    name = "nace_review.notifications"

    def ready(self) -> None:
        from nace_review.notifications.dispatcher import on_tick

        tick.connect(on_tick)
