"""The gate as `create_agent` middleware, with the agent's checkpoint for its only record."""

from gate.langchain.middleware.auto_mode import NaceAutoModeMiddleware

__all__ = ["NaceAutoModeMiddleware"]
