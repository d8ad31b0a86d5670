from django.apps import AppConfig
from django.db.models.signals import post_save

from nace_review.ticks import tick


class HistoryConfig(AppConfig):
    name = "nace_review.history"

    def ready(self) -> None:
        from nace_review.history.listing import reopen_on_retry
        from nace_review.history.upkeep import Upkeep
        from nace_review.runs.models import Run

        self.upkeep = Upkeep()
        tick.connect(self.upkeep.list_calls)
        tick.connect(self.upkeep.purge_threads)
        post_save.connect(reopen_on_retry, Run)
