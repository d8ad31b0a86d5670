"""The inbox's WebSocket. It only sends; docs/api.md lists the messages."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer

from nace_review import db
from nace_review.accounts import tokens
from nace_review.inbox.feed import Subscriber, feed
from nace_review.inbox.viewers import Credential, scopes_of

MAX_MESSAGE = 1024
TOO_BIG = 1009


class InboxConsumer(AsyncWebsocketConsumer):
    # The feed holds the process's one membership of the layer, so a socket needs no channel.
    channel_layer_alias = "none"
    feed: Any = feed
    _subscriber: Subscriber | None = None
    _writer: asyncio.Task[None] | None = None

    def admit(self) -> Credential | None:
        header = dict(self.scope["headers"]).get(b"authorization", b"").decode("latin-1")
        if secret := tokens.bearer(header):
            actor = tokens.authenticate(secret)
            if actor is None or actor.id is None:
                return None
            credential = Credential(tokens.digest_of(secret), actor.id)
        elif (user := self.scope["user"]).is_authenticated:
            credential = Credential(self.scope["session"].session_key, user.pk, user.password)
        else:
            return None
        return credential if scopes_of([credential]) else None

    async def connect(self) -> None:
        credential = await db.offload(self.admit)
        if credential is None:
            await self.close()
            return
        self._subscriber = subscriber = Subscriber(credential)
        self.feed.add(subscriber)
        # The feed's first message means that it is listening, so an open socket misses nothing.
        first = await subscriber.outbox.get()
        await self.accept()
        self._writer = asyncio.create_task(self._write(first, subscriber))

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if len(text_data or bytes_data or "") > MAX_MESSAGE:
            await self.close(TOO_BIG)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # `disconnect` is skipped when the handshake fails or the server stops.
            if self._subscriber:
                self.feed.remove(self._subscriber)
            if self._writer:
                self._writer.cancel()

    async def _write(self, item: str | int, subscriber: Subscriber) -> None:
        with suppress(OSError, RuntimeError):  # The other end has gone.
            while isinstance(item, str):
                await self.send(item)
                item = await subscriber.outbox.get()
            await self.close(item)
