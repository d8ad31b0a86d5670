"""The pieces of the ASGI application that sit in front of Django and Channels."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpResponse
from django.http.request import split_domain_port, validate_host
from django.utils.module_loading import import_string

from nace_review.server.refusals import as_json

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
_hang_up: ContextVar[asyncio.Future[Any]] = ContextVar("hang_up")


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
            if request is None:
                assert response is not None  # `create_request` gives a request or a refusal.
                return await self.send_response(response, send)
            _hang_up.set(gone := asyncio.ensure_future(receive()))
            work = asyncio.ensure_future(self._respond(request, send))
            gone.add_done_callback(lambda _: work.cancel())
            try:
                await work
            except asyncio.CancelledError:
                if not gone.done():
                    raise
            finally:
                gone.cancel()

    async def _respond(self, request: Any, send: Send) -> None:
        response = cast(HttpResponse, await self.get_response_async(request))
        await self.send_response(as_json(request, response), send)


def hung_up() -> bool:
    """Whether the client of this request has gone. Its work is also cancelled as a server stops."""
    gone = _hang_up.get(None)
    return bool(gone and gone.done() and not gone.cancelled())


def imported_on_first_use(name: str) -> App:
    """For an app whose libraries would slow every start."""
    loaded: list[App] = []

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if not loaded:
            loaded.append(await asyncio.to_thread(import_string, name))
        await loaded[0](scope, receive, send)

    return app


async def refuse_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})


def origin_is_ours(scope: Mapping[str, Any]) -> bool:
    """Another port of this host is another origin."""
    headers = dict(scope["headers"])
    origin = headers.get(b"origin", b"").decode("latin-1")
    host = headers.get(b"host", b"").decode("latin-1")
    scheme = "https" if scope.get("scheme") in ("wss", "https") else "http"
    known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return origin in settings.CSRF_TRUSTED_ORIGINS or (known and origin == f"{scheme}://{host}")


def same_origin_only(app: App) -> App:
    """Refuse a socket that another site's page opens."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        # A browser always names its origin, and a script has none to name.
        if origin_is_ours(scope) or (not headers.get(b"origin") and b"authorization" in headers):
            await app(scope, receive, send)
        else:
            await refuse_socket(scope, receive, send)

    return guarded
