from __future__ import annotations

from typing import Any

from django.db import models
from django.utils import timezone

from gate.judges.evaluation.comparison import Comparison, policy_digest
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.fields import ExactJSON


class Candidate(models.Model):
    """A change of policy that passed the promotion gate, for an operator to apply."""

    # With none, it was measured against the default policy and may go to any agent that has that.
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+")
    result = ExactJSON()  # as gate.judges.evaluation.promotion.train returns it
    created_at = models.DateTimeField(default=timezone.now)
    applied_as = models.ForeignKey(PolicyVersion, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["-id"]

    @property
    def artifact(self) -> dict[str, Any]:
        return {
            "version": self.pk,
            "created_at": self.created_at.isoformat(),
            "agent": self.agent and self.agent.slug,
            **self.result,
        }

    @property
    def comparison(self) -> Comparison:
        return Comparison(**self.result["comparison"])

    @property
    def outdated(self) -> bool:
        return self.agent is not None and not self.fits(self.agent)

    def fits(self, agent: Agent) -> bool:
        """Whether the comparison is still true of this agent's live policy."""
        measured = self.result["live_policy_digest"] == policy_digest(agent.live_policy)
        return measured and self.agent_id in (None, agent.pk)
