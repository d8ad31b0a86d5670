"""The ASGI application: sync views on a fixed thread pool, long polls and sockets on the loop."""

import os
from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "nace_review.settings")
wsgi: Any = get_wsgi_application()

# These import models, so Django has to be set up first.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import URLRouter  # noqa: E402

from nace_review.inbox.routing import websocket_urlpatterns  # noqa: E402
from nace_review.server import handlers  # noqa: E402

pages: Any = WSGIMiddleware(wsgi, workers=settings.WEB_THREADS)
long_polls = handlers.LongPollHandler()
sockets = handlers.same_origin_only(AuthMiddlewareStack(URLRouter(websocket_urlpatterns)))


async def application(
    scope: handlers.Scope, receive: handlers.Receive, send: handlers.Send
) -> None:
    if scope["type"] == "websocket":
        await sockets(scope, receive, send)
    elif scope["type"] == "http" and scope["path"].endswith("/wait"):
        await long_polls(scope, receive, send)
    else:
        await pages(scope, receive, send)
