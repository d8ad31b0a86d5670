"""One POST to a System One host: the deadline, the retries, and errors fit to show."""

from __future__ import annotations

import asyncio
import json
import math
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from gate.core.media import scrub_media
from gate.drex import errors, pool, relay
from gate.drex.hosts import Backend

MAX_RESPONSE_BYTES = 16 * 2**20
_CONNECT_SECONDS = 10.0
_REFUSALS: dict[int, tuple[type[errors.DrexError], str]] = {
    400: (errors.InvalidRequest, "refused the request"),
    401: (errors.AccessDenied, "refused the API key"),
    402: (errors.OutOfCredit, "says that the account is out of credit"),
    403: (errors.AccessDenied, "denied access"),
    404: (errors.DrexError, "has no System One API at this address"),
    408: (errors.Unavailable, "timed out"),
    413: (errors.InvalidRequest, "found the request too large"),
    422: (errors.InvalidRequest, "refused the request"),
    429: (errors.RateLimited, "is limiting the rate of requests"),
    529: (errors.Unavailable, "is overloaded"),
}
_TOP_UP = {"nace": "https://console.nace.ai", "openrouter": "https://openrouter.ai/credits"}


@dataclass(frozen=True, slots=True)
class HostReply:
    status: int
    headers: httpx.Headers = field(repr=False)
    content: bytes = field(repr=False)

    def error(self) -> Any:
        try:
            return json.loads(self.content)["error"]
        except (ValueError, KeyError, TypeError, RecursionError):
            return re.sub(r"<[^<>]*>", " ", self.content[:20_000].decode(errors="replace"))

    def retryable(self) -> bool:
        if self.status not in (408, 429) and self.status < 500:
            return False
        error = self.error()
        return not (isinstance(error, dict) and error.get("retryable") is False)

    def retry_after(self) -> float | None:
        try:
            if "retry-after-ms" in self.headers:
                seconds = float(self.headers["retry-after-ms"]) / 1000
            elif (value := self.headers["retry-after"])[:1].isalpha():
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            else:
                seconds = float(value)
        except (KeyError, ValueError):
            return None
        return max(seconds, 0) if math.isfinite(seconds) else None


@dataclass(frozen=True, slots=True)
class Exchange:
    url: str
    backend: Backend
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    timeout: float
    max_retries: int
    relayed: bool = False
    client: httpx.Client | httpx.AsyncClient | None = field(default=None, repr=False)

    async def post(self, content: bytes) -> HostReply:
        """The 200, or a DrexError. Cancelling closes the connection."""
        try:
            async with asyncio.timeout(self.timeout):
                return await self._with_retries(content, time.monotonic() + self.timeout)
        except TimeoutError:
            late = f"{self._who} did not answer within {self.timeout:g} s."
            raise errors.DeadlineExceeded(late) from None

    @property
    def _who(self) -> str:
        return f"Drex at {httpx.URL(self.url).netloc.decode()}"

    async def _with_retries(self, content: bytes, deadline: float) -> HostReply:
        attempt = 0
        while True:
            wait = min(0.5 * 2**attempt, 5) * random.uniform(0.75, 1)
            failure: errors.DrexError
            try:
                reply = await self.once(content)
            except (httpx.RequestError, OSError) as error:
                cause = self._fit_to_show(str(error) or type(error).__name__)
                failure = errors.Unavailable(f"{self._who} could not be reached: {cause}")
            else:
                if reply.status == 200:
                    return reply
                failure = self._refusal(reply)
                if not reply.retryable():
                    raise failure
                if (asked := reply.retry_after()) is not None:
                    wait = asked
            # Raised out here, so that httpx's error, which holds the headers, is not attached.
            if attempt >= self.max_retries or time.monotonic() + wait >= deadline:
                raise failure
            await asyncio.sleep(wait)
            attempt += 1

    async def once(self, content: bytes) -> HostReply:
        if self.relayed:
            reply = await relay.post(content, dict(self.headers), self.timeout)
            return HostReply(reply["status"], httpx.Headers(reply["headers"]), reply["content"])
        if isinstance(self.client, httpx.Client):
            return await asyncio.to_thread(self._blocking, self.client, content)
        build = self.client.build_request if self.client else httpx.Request
        request = build(
            "POST",
            self.url,
            headers=self.headers,
            content=content,
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )
        client = self.client or await pool.client()
        response = await client.send(request, stream=True, follow_redirects=False)
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                self._add(body, chunk)
        finally:
            await response.aclose()
        return HostReply(response.status_code, response.headers, bytes(body))

    def _blocking(self, client: httpx.Client, content: bytes) -> HostReply:
        sent: Any = {"headers": self.headers, "content": content, "timeout": self.timeout}
        body = bytearray()
        with client.stream("POST", self.url, follow_redirects=False, **sent) as response:
            for chunk in response.iter_bytes():
                self._add(body, chunk)
        return HostReply(response.status_code, response.headers, bytes(body))

    def _add(self, body: bytearray, chunk: bytes) -> None:
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise errors.InvalidAnswer(f"{self._who} sent a response of over 16 MiB.")

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text

    def _fit_to_show(self, text: str) -> str:
        text = scrub_media(self.redact(text))[:2000]
        line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return line if len(line) <= 500 else line[:499] + "…"

    def _refusal(self, reply: HostReply) -> errors.DrexError:
        kind, what = _REFUSALS.get(reply.status) or (
            (errors.ConfigurationError, "redirected the request, which is never followed")
            if 300 <= reply.status < 400
            else (errors.Unavailable if reply.status >= 500 else errors.DrexError, "failed")
        )
        if reply.status == 402 and self.backend in _TOP_UP:
            what += f"; add some at {_TOP_UP[self.backend]}"
        detail = reply.error()
        if isinstance(detail, dict):
            issues = detail.get("issues")
            detail = str(detail.get("message", "")) + "".join(
                f" [{issue.get('path') or 'request'}: {issue.get('message')}]"
                for issue in (issues[:5] if isinstance(issues, list) else ())
                if isinstance(issue, dict)
            )
        said = self._fit_to_show(str(detail))
        return kind(
            f"{self._who} {what} (HTTP {reply.status})" + (f": {said}" if said else "."),
            reply.status,
            self._fit_to_show(reply.headers.get("x-request-id", "")) or None,
            reply.retry_after(),
        )
