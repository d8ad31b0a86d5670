from django.db import models

from nace_review.agents.models import Agent
from nace_review.fields import UntrustedText


class Plan(models.Model):
    """The version that was live when a policy file was planned."""

    agent = models.ForeignKey(
        Agent, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    path = UntrustedText()
    digest = models.TextField()  # of the agent's policy in the file
    base = models.PositiveIntegerField()
