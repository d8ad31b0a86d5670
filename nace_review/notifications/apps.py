from django.apps import AppConfig

from nace_review.ticks import tick


class NotificationsConfig(AppConfig):
    name = "nace_review.notifications"

    def ready(self) -> None:
        from nace_review.notifications.courier import on_tick

        tick.connect(on_tick)
