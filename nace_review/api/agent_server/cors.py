"""Lets the pages of named origins call the protocol from a browser."""

from typing import Any

from django.conf import settings
from starlette.middleware.cors import CORSMiddleware

from nace_review.server.handlers import App, Receive, Scope, Send

_READ_BY_SDKS = ("Location", "Content-Location", "Retry-After", "X-Pagination-Next")


def for_named_origins(app: Any) -> App:
    """Cookies go along for a project's `auth`, but never for `*`. Ours open nothing here."""
    origins = [each.rstrip("/") for each in settings.CORS_ORIGINS]
    shared: Any = CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        allow_credentials="*" not in origins,
        expose_headers=_READ_BY_SDKS,
    )

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        is_shared = origins and scope["path"].startswith("/langgraph/")
        await (shared if is_shared else app)(scope, receive, send)

    return either
