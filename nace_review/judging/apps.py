from django.apps import AppConfig

from gate.judges.settings import SHADOW, judge_name
from nace_review.periodic import every_second


class JudgingConfig(AppConfig):
    name = "nace_review.judging"

    def ready(self) -> None:
        if judge_name(SHADOW):
            from nace_review.judging.shadow import Shadow

            self.shadow = Shadow()
            every_second.connect(self.shadow.on_tick)
