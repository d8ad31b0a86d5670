"""Turns an agent's source into a graph, inside the agent's own process."""

from gate.process.loading.factories import GraphRequest
from gate.process.loading.loaded import Loaded, load

__all__ = ["GraphRequest", "Loaded", "load"]
