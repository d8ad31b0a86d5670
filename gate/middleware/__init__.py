"""The gate as `create_agent` middleware, with the agent's checkpoint for its only record."""

from gate.middleware.auto_mode import NaceAutoModeMiddleware

__all__ = ["NaceAutoModeMiddleware"]
