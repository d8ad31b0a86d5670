from django.apps import AppConfig

from nace_review.periodic import every_second


class ReportsConfig(AppConfig):
    name = "nace_review.reports"
    label = "history"  # which released migrations and table names use

    def ready(self) -> None:
        from nace_review.reports.background import BackgroundJobs
        from nace_review.reports.listing import reopen
        from nace_review.runs.signals import reopened

        self.jobs = BackgroundJobs()
        every_second.connect(self.jobs.list_calls)
        every_second.connect(self.jobs.purge_threads)
        every_second.connect(self.jobs.forget_spending)
        reopened.connect(reopen)
