"""Deciding in Slack: a message for each held call, its buttons, and who may press them."""
