"""The way in for processes that run elsewhere."""
