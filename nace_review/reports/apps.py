from django.apps import AppConfig


class ReportsConfig(AppConfig):
    name = "nace_review.reports"
    label = "history"  # which released migrations and table names use

    def ready(self) -> None:
        from nace_review.reports.listing import reopen
        from nace_review.runs.signals import reopened

        reopened.connect(reopen)
