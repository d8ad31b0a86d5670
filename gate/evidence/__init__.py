"""Where each argument of a call came from: the user, a tool's output, input data, or the model."""

# ruff: noqa: F401
from gate.evidence.findings import BORROWED, DestinationKind, Evidence, Finding, Origin, Passage
from gate.evidence.tracing import has_planted_destination, planted_origin, trace
