"""Checks arguments and answers against the schemas that tools and graphs declare."""
