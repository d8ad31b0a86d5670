"""Standing approvals: one approval that also covers like calls, for a time."""
