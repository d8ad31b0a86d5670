"""The pieces of the ASGI application that sit in front of Django and Channels."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpResponse
from django.http.request import split_domain_port, validate_host

from nace_review.server.refusals import as_json

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


class BareHandler(ASGIHandler):
    """Async views with no middleware, so no session: a waiting request holds no thread."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response_async)  # type: ignore[attr-defined]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Sends no request signals: each costs a hop to a thread, to tidy a connection that
        these views never use."""
        with suppress(RequestAborted), await self.read_body(receive) as body:
            request, response = self.create_request(scope, body)
            if request:
                work = asyncio.ensure_future(self.get_response_async(request))
                hung_up = asyncio.ensure_future(receive())
                hung_up.add_done_callback(lambda _: work.cancel())
                try:
                    response = as_json(request, cast(HttpResponse, await work))
                except asyncio.CancelledError:
                    if hung_up.done():
                        return
                    raise
                finally:
                    hung_up.cancel()
            assert response is not None  # `create_request` gives a request or a refusal.
            await self.send_response(response, send)


async def refuse_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})


def same_origin_only(app: App) -> App:
    """Refuse a socket that another site's page opens, be it on another port of this host."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        origin = headers.get(b"origin", b"").decode("latin-1")
        host = headers.get(b"host", b"").decode("latin-1")
        scheme = "https" if scope.get("scheme") == "wss" else "http"
        known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
        ours = origin in settings.CSRF_TRUSTED_ORIGINS or (known and origin == f"{scheme}://{host}")
        # A browser always names its origin, and a script has none to name.
        if ours or (not origin and b"authorization" in headers):
            await app(scope, receive, send)
        else:
            await refuse_socket(scope, receive, send)

    return guarded
