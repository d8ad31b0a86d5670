from django.apps import AppConfig

from nace_review.runs.signals import stopped


class LedgerConfig(AppConfig):
    name = "nace_review.ledger"

    def ready(self) -> None:
        from nace_review.ledger.writes import close_open_calls

        stopped.connect(close_open_calls)
