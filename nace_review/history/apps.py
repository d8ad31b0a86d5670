from django.apps import AppConfig

from nace_review.periodic import tick


class HistoryConfig(AppConfig):
    name = "nace_review.history"

    def ready(self) -> None:
        from nace_review.history.listing import reopen
        from nace_review.history.upkeep import Upkeep
        from nace_review.runs.signals import reopened

        self.upkeep = Upkeep()
        tick.connect(self.upkeep.list_calls)
        tick.connect(self.upkeep.purge_threads)
        reopened.connect(reopen)
