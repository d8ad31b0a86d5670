"""Hides secrets from people and from the judge."""
