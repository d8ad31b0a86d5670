"""The local estimate of "did the user ask for this?", for when there is no judge."""

from gate.judges.estimate.model import Estimate, estimate

__all__ = ["Estimate", "estimate"]
