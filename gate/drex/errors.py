"""What can go wrong in asking Drex. Every message is one line, and holds no key or image."""

from __future__ import annotations

from gate.errors import GateError


class DrexError(GateError):
    """`status` is None if no response came. `retry_after` is in seconds, if the host said."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.request_id = request_id
        self.retry_after = retry_after


class ConfigurationError(DrexError):
    """The address or the key can't be used."""


class InvalidRequest(DrexError):
    """The host refused the request (400, 413, 422), or it was over a limit and not sent."""


class ImageError(InvalidRequest):
    """An image can't be sent."""


class InvalidAnswer(DrexError):
    """The response does not answer the questions that were asked."""


class AccessDenied(DrexError):
    """The key is wrong, or may not do this (401, 403)."""


class OutOfCredit(AccessDenied):
    """The account needs money (402)."""


class RateLimited(DrexError):
    """Too many requests, even after the retries (429)."""


class Unavailable(DrexError):
    """The host failed, or could not be reached, even after the retries."""


class DeadlineExceeded(Unavailable):
    """No complete answer came within the timeout."""
