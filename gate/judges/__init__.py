"""What scores a call: a decision model or the local estimate, and how well each does."""
