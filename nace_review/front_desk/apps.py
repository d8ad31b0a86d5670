from django.apps import AppConfig

from nace_review.runs.signals import emptied, stopped


class FrontDeskConfig(AppConfig):
    name = "nace_review.front_desk"

    def ready(self) -> None:
        from nace_review.front_desk import children, conversation

        stopped.connect(children.cancel)
        emptied.connect(conversation.forget)
