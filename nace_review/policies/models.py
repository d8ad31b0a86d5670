from django.db import models

from nace_review.agents.models import Agent
from nace_review.fields import UntrustedText
from nace_review.runs.models import UNCHECKED


class Plan(models.Model):
    """The version that was live when a policy file was planned."""

    agent = models.ForeignKey(Agent, related_name="+", **UNCHECKED)
    path = UntrustedText()
    digest = models.TextField()  # of the agent's policy in the file
    base = models.PositiveIntegerField()
