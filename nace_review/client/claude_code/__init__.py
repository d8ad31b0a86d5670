"""`nace-review hook claude-code`: that client runs it before and after each tool call."""
