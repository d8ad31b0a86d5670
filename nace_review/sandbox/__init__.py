"""Starts, confines and ends the processes that run agent code."""

AGENT_VARIABLE = "INSIDE_NACE_REVIEW_AGENT"  # set, to its name, for an agent and its programs
