"""Trying a policy before it is live: from a file or a form, against recorded calls."""
