"""Choosing a branch, a graph's next node or an agent's model with one choice question."""
