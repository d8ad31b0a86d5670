"""The local estimate of "did the user ask for this?", for when Drex is off."""

from gate.estimate.model import Estimate, estimate

__all__ = ["Estimate", "estimate"]
