from __future__ import annotations

from typing import Any

from django.db import models
from django.utils import timezone

from gate.judges.evaluation.comparison import Comparison, policy_digest
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.ledger.models import Call
from nace_review.runs.models import UNCHECKED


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
    def state(self) -> str:
        if self.applied_as is None:
            return "to review" if self.agent is None or self.fits(self.agent) else "out of date"
        live = self.applied_as.agent.live_policy
        now = live.model_dump(mode="json", include=set(self.result["policy"]))
        if now == self.result["policy"]:
            return "applied"
        return "rolled back" if now == self.result["replaces"] else "replaced"

    def fits(self, agent: Agent) -> bool:
        """Whether the comparison is still true of this agent's live policy."""
        measured = self.result["live_policy_digest"] == policy_digest(agent.live_policy)
        return measured and self.agent_id in (None, agent.pk)


class ShadowScore(models.Model):
    """What a second judge would have made of a call."""

    call = models.ForeignKey(Call, related_name="shadow", **UNCHECKED)
    judge = models.TextField()
    ruling = models.TextField(blank=True)  # blank until the judge has answered
    warn = models.BooleanField(default=False)
    verdict = ExactJSON(null=True)
    error = UntrustedText(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "judge"], name="one_shadow_score")]
