"""The ASGI application: sync views on a fixed thread pool, long polls and sockets on the loop."""

import os
from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path, re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "nace_review.settings")
wsgi: Any = get_wsgi_application()

# These import models, so Django has to be set up first.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import URLRouter  # noqa: E402

from nace_review.api.agent_server import cors  # noqa: E402
from nace_review.inbox.consumer import InboxConsumer  # noqa: E402
from nace_review.pool import WarmPool  # noqa: E402
from nace_review.reports import download  # noqa: E402
from nace_review.run_pages.consumer import RunConsumer  # noqa: E402
from nace_review.server import handlers, limits  # noqa: E402
from nace_review.server.handlers import Receive, Scope, Send  # noqa: E402
from nace_review.server.lifespan import Lifespan  # noqa: E402

# Probes come by IP address and plain HTTP, and must not queue behind pages.
PROBES = ("/healthz", "/readyz", "/metrics")

pages: Any = WSGIMiddleware(wsgi, workers=settings.WEB_THREADS)
pages.executor = WarmPool(settings.WEB_THREADS, "web")
downloads = download.watched(pages)
bare = handlers.BareHandler()
mcp = handlers.imported_on_first_use("nace_review.api.mcp.app.serve")
no_route: Any = handlers.refuse_socket
routes: list[Any] = [
    path("ws/inbox/", InboxConsumer.as_asgi()),
    path("ws/runs/<uuid:run_id>/", RunConsumer.as_asgi()),
    re_path("", no_route),
]
sockets = handlers.same_origin_only(AuthMiddlewareStack(URLRouter(routes)))
lifespan = Lifespan()


@cors.for_named_origins
@limits.limited
async def http(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"]
    if path.startswith("/mcp/"):
        return await mcp(scope, receive, send)
    if path.startswith("/langgraph/"):
        return await bare(scope, receive, send)
    is_async = path.startswith("/api/") and path.endswith(("/wait", "/finish"))
    threaded = downloads if path.endswith(download.SUFFIXES) else pages
    await (bare if is_async or path in PROBES else threaded)(scope, receive, send)


PROTOCOLS: dict[str, handlers.App] = {"http": http, "websocket": sockets, "lifespan": lifespan}


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    await PROTOCOLS[scope["type"]](scope, receive, send)
