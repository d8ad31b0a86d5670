"""What `serve --demo` sets up."""

from django.db import transaction

from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register_example
from nace_review.agents.models import AgentKind
from nace_review.example.stories import STORIES
from nace_review.runs.actions import start_run


@transaction.atomic
def prepare() -> None:
    """Registers the example and queues its four runs, unless that was done before."""
    agent = register_example(acting_user=SYSTEM)
    # The slug may belong to someone's own agent, which must not be sent these requests.
    if agent.kind == AgentKind.EXAMPLE and agent.enabled and not agent.runs.exists():
        for story in STORIES:
            start_run(agent, story.request, acting_user=SYSTEM)
