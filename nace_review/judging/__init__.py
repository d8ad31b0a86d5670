"""Measures the judge, and turns the team's decisions into a better policy."""
