"""Drex as a LangChain decision model."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from typing import Any

import httpx
from langchain_core.decisions import BaseDecisionModel, Question, State
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_config_list
from pydantic import ConfigDict, Field, PrivateAttr, SecretStr, model_validator

from gate.core.threads import setting
from gate.drex import hosts, pool, relay
from gate.drex.answers import DrexResponse, read_response
from gate.drex.errors import AccessDenied, ConfigurationError, ImageError
from gate.drex.exchange import Exchange
from gate.drex.request import ImageInput, RequestBody, typed_questions

BATCH_CONCURRENCY = 8  # what a free account may have in flight
_REQUEST_KEYS = {"state", "questions", "images"}
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")

# Shared by the calls of one batch: after a refused key or an empty account, none is sent.
_batch_denials: ContextVar[list[AccessDenied] | None] = ContextVar("denials", default=None)


@cache
def _client_name() -> str:
    try:
        return f"nace-review/{metadata.version('nace-review')}"
    except metadata.PackageNotFoundError:  # An agent's own environment has only the code.
        return "nace-review/unknown"


@contextmanager
def _one_batch(config: Any, size: int) -> Iterator[list[RunnableConfig]]:
    with setting(_batch_denials, []):
        yield [
            {**each, "max_concurrency": each.get("max_concurrency") or BATCH_CONCURRENCY}
            for each in get_config_list(config, size)
        ]


class _State:
    """Carries a call's images through BaseDecisionModel, which passes on only the state."""

    def __init__(self, value: Any, images: Sequence[ImageInput]) -> None:
        self.value, self.images = value, images

    def __repr__(self) -> str:
        return f"{self.value!r} with {len(self.images)} image(s)"


class NaceClassifier(BaseDecisionModel):
    """Answers noul, choice and score questions about text, JSON, messages and images.

    Call it with `{"state": ..., "questions": ..., "images": [...]}`, or with the state alone
    if the questions were given here.
    """

    model_config = ConfigDict(
        extra="forbid", hide_input_in_errors=True, arbitrary_types_allowed=True
    )

    model: str = ""
    questions: dict[str, Question] = Field(default_factory=dict)
    base_url: str = ""
    backend: hosts.Backend = "nace"
    """Read from the address unless given: set it for a proxy in front of OpenRouter."""
    api_key: SecretStr | None = Field(default=None, repr=False, exclude=True)
    headers: dict[str, SecretStr] = Field(default_factory=dict, repr=False, exclude=True)
    app_url: str | None = None
    app_title: str | None = None
    """With `app_url`, how OpenRouter credits your app."""
    supports_images: bool | None = None
    """Read from the model's name unless given."""
    timeout: float = Field(default=120.0, gt=0)
    """Seconds for a whole call. Drex gives up after 55, so this leaves room for a retry."""
    max_retries: int = Field(default=2, ge=0, le=20)
    http_client: httpx.Client | httpx.AsyncClient | None = Field(
        default=None, repr=False, exclude=True
    )
    """Your own, for a proxy or a certificate. It is never closed here."""
    _relayed: bool = PrivateAttr(default=False)

    @model_validator(mode="after")
    def _complete_from_environment(self) -> NaceClassifier:
        named = self.backend if "backend" in self.model_fields_set else None
        url = self.base_url or (hosts.OPENROUTER_URL if named == "openrouter" else "")
        host = hosts.Host.at(url) if url else hosts.Host.configured()
        self.base_url, self.backend = host.base_url, named or host.backend
        self.model = hosts.model_id(self.model or host.model_from_environment(), self.backend)
        if self.api_key is not None:
            self.api_key = SecretStr(self.api_key.get_secret_value().strip())
        elif key := host.key_from_environment():
            self.api_key = SecretStr(key)
        elif relay.is_in_use() and host.is_the_deployments():
            self._relayed = True
        elif host.backend != "other":
            name = "NACE_API_KEY" if host.backend == "nace" else "OPENROUTER_API_KEY"
            raise ConfigurationError(f"{host.base_url} needs a key: set {name}, or pass api_key.")
        for name, value in self.exchange().headers.items():
            if not _HEADER_VALUE.fullmatch(value):
                what = "The API key" if name == "authorization" else f"The header {name!r}"
                raise ConfigurationError(f"{what} is blank, or is not plain ASCII on one line.")
        return self

    @property
    def _provider(self) -> str:
        return "openrouter" if self.backend == "openrouter" else "nace"

    @property
    def reads_images(self) -> bool:
        known = self.supports_images
        return hosts.reads_images(self.model) if known is None else known

    def exchange(self) -> Exchange:
        headers = {name.lower(): value.get_secret_value() for name, value in self.headers.items()}
        secrets = [value for value in headers.values() if len(value) >= 8]
        headers |= {"content-type": "application/json", "accept": "application/json"}
        headers["user-agent"] = "nace-review"
        headers.setdefault("x-nace-client", _client_name())
        if self.api_key is not None:
            secrets.append(self.api_key.get_secret_value())
            headers["authorization"] = f"Bearer {secrets[-1]}"
        if self.backend == "openrouter":
            credit = {"http-referer": self.app_url, "x-openrouter-title": self.app_title}
            headers |= {name: value for name, value in credit.items() if value}
        url = f"{self.base_url}/v1/systemone"
        return Exchange(
            url,
            self.backend,
            headers,
            tuple(secrets),
            self.timeout,
            self.max_retries,
            self._relayed,
            self.http_client,
        )

    def _request(self, given: Any) -> Any:
        is_request = isinstance(given, Mapping) and "state" in given and set(given) <= _REQUEST_KEYS
        request = given if is_request else {"state": given}
        images = request.get("images")
        return {
            "state": _State(request["state"], images) if images else request["state"],
            "questions": typed_questions(request.get("questions") or self.questions),
        }

    def _body(self, state: Any, questions: dict[str, Question]) -> RequestBody:
        value, images = (state.value, state.images) if isinstance(state, _State) else (state, ())
        body = RequestBody(self.model, self.backend, value, questions, images)
        if body.images and not self.reads_images:
            raise ImageError(f"The model {self.model} reads text only.")
        return body

    async def _send(
        self, content: bytes, questions: dict[str, Question], images: bool
    ) -> DrexResponse:
        denials = _batch_denials.get()
        if denials:
            raise type(denials[0])(f"Not sent: {denials[0]}", denials[0].status)
        exchange, started = self.exchange(), time.perf_counter()
        try:
            reply = await exchange.post(content)
        except AccessDenied as denial:
            if denials is not None:
                denials.append(denial)
            raise
        elapsed_ms = (time.perf_counter() - started) * 1000
        request_id = exchange.redact(reply.headers.get("x-request-id", "")) or None
        response = read_response(reply.content, questions, request_id, elapsed_ms)
        # A server of one's own may take any model's name and any field, and read only the text.
        if images and self.backend == "other" and self.supports_images is None:
            response.ignored_images = not response.image_tokens
        # These two are stored with every verdict, so a key that the host echoes is taken out.
        response.model = exchange.redact(response.model)
        response.request_id = response.request_id and exchange.redact(response.request_id)
        return response

    def _classify(self, state: State, questions: dict[str, Question]) -> DrexResponse:
        body = self._body(state, questions)
        return pool.wait_for(self._send(body.encode(), questions, bool(body.images)))

    async def _aclassify(self, state: State, questions: dict[str, Question]) -> DrexResponse:
        body = self._body(state, questions)
        content = await asyncio.to_thread(body.encode) if body.images else body.encode()
        return await self._send(content, questions, bool(body.images))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> DrexResponse:
        return super().invoke(self._request(input), config)  # type: ignore[return-value]

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **_: Any
    ) -> DrexResponse:
        return await super().ainvoke(self._request(input), config)  # type: ignore[return-value]

    def batch(self, inputs: list[Any], config: Any = None, **options: Any) -> list[Any]:
        with _one_batch(config, len(inputs)) as configs:
            return super().batch(inputs, configs, **options)

    async def abatch(self, inputs: list[Any], config: Any = None, **options: Any) -> list[Any]:
        with _one_batch(config, len(inputs)) as configs:
            return await super().abatch(inputs, configs, **options)
