"""Where each argument of a call came from: the user, a tool's output, or the model."""

from gate.evidence.findings import Evidence, Finding, Kind, Origin, Passage
from gate.evidence.tracing import has_planted_destination, trace

__all__ = [
    "Evidence",
    "Finding",
    "Kind",
    "Origin",
    "Passage",
    "has_planted_destination",
    "trace",
]
