"""Makes a judge of the model that a setting names: Drex, a chat model or a decision model."""

from __future__ import annotations

import asyncio
import json
import os
import pkgutil
from concurrent.futures import Future
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage

from gate.core.threads import on_thread
from gate.core.values import as_text
from gate.core.verdict import DREX
from gate.drex.classifier import NaceClassifier
from gate.drex.errors import ConfigurationError, DrexError, InvalidRequest, Unavailable
from gate.judges.chat import ChatDecisionModel
from gate.judges.judge import Judge
from gate.judges.settings import JUDGE, judge_name

TIMEOUT = 30.0  # seconds for all the questions about one call
_DECISION_MODELS = {
    "openai": "langchain_openai.decisions:OpenAIClassifier",
    "google_genai": "langchain_google_genai.classifier:GoogleGenAIClassifier",
}


def judge_from(setting: str = JUDGE) -> Judge | None:
    """None if the setting names none. Raises ConfigurationError for one that can't be made."""
    if not (name := judge_name(setting)):
        return None
    if name == DREX:
        return Judge(NaceClassifier())
    options = _options(f"{setting}_OPTIONS")
    timeout, reads_images = options.pop("timeout", TIMEOUT), options.pop("reads_images", None)
    try:
        model = _model(name, options, timeout)
    except Exception as error:
        # A validation error quotes its input, which may hold a key.
        cause = str(error).partition("[type=")[0].strip() or type(error).__name__
        raise ConfigurationError(
            f"{setting}={name} can't be used: {' '.join(cause.split())}"
        ) from None
    if isinstance(model, BaseChatModel):
        if reads_images is None:
            reads_images = (model.profile or {}).get("image_inputs")
        model = ChatDecisionModel(model=name, chat=model)
    return Judge(TimedModel(model, name, timeout, bool(reads_images)), name=name)


def _options(setting: str) -> dict[str, Any]:
    try:
        options = json.loads(os.environ.get(setting, "").strip() or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise ConfigurationError(f'{setting} must be a JSON object, such as {{"timeout": 60}}.')
    timeout = options.get("timeout", TIMEOUT)
    if type(timeout) not in (int, float) or not 0 < timeout <= 3600:
        raise ConfigurationError(f"In {setting}, timeout must be above 0 and at most 3600 seconds.")
    if not isinstance(options.get("reads_images", False), bool):
        raise ConfigurationError(f"In {setting}, reads_images must be true or false.")
    return options


def _model(name: str, options: dict[str, Any], timeout: float) -> BaseChatModel | BaseDecisionModel:
    kind, _, rest = name.partition(":")
    if kind == "python":
        found = pkgutil.resolve_name(rest)
        model = found if isinstance(found, BaseChatModel | BaseDecisionModel) else found(**options)
    elif kind == "decision":
        provider, _, rest = rest.partition(":")
        if provider not in _DECISION_MODELS or not rest:
            raise ValueError(
                f"write decision:PROVIDER:MODEL, with {' or '.join(_DECISION_MODELS)}."
            )
        made = pkgutil.resolve_name(_DECISION_MODELS[provider])
        model = made(model=rest, timeout=timeout, **options)
    else:
        from langchain.chat_models import init_chat_model

        model = init_chat_model(name, timeout=timeout, **options)
    if not isinstance(model, BaseChatModel | BaseDecisionModel):
        raise TypeError("it is neither a chat model nor a decision model.")
    return model


@dataclass(frozen=True, slots=True)
class TimedModel:
    """Gives any decision model what Drex's client has: a time limit, images and safe errors."""

    inner: BaseDecisionModel
    name: str
    timeout: float
    reads_images: bool

    def invoke(self, request: Any) -> ClassifierResponse:
        try:
            return self._start(request).result(self.timeout)
        except TimeoutError:
            raise self._late() from None

    async def ainvoke(self, request: Any) -> ClassifierResponse:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._start(request)), self.timeout)
        except TimeoutError:
            raise self._late() from None

    def _late(self) -> DrexError:
        return Unavailable(f"{self.name} did not answer within {self.timeout:g} s.")

    def _start(self, request: Any) -> Future[ClassifierResponse]:
        state = request["state"]
        if images := request.get("images"):
            blocks: list[Any] = [{"type": "text", "text": as_text(state)}, *map(_block, images)]
            state = HumanMessage(content_blocks=blocks)

        def ask() -> ClassifierResponse:
            try:
                return self.inner.invoke({"state": state, "questions": request["questions"]})
            except Exception as error:
                failure = self._safe(error)
            raise failure  # out here, so that the provider's error is not attached

        # In an empty context, or the agent's run would stream the judge's words as its own.
        return on_thread(Context().run, ask)

    def _safe(self, error: Exception) -> DrexError:
        """A provider's message may quote its key, so only the kind of error is kept."""
        if isinstance(error, DrexError):
            return error
        status = getattr(error, "status_code", None)
        cause = f"{self.name} raised {type(error).__name__}" + (f" ({status})." if status else ".")
        refused = status in (400, 413, 422) or isinstance(error, ContextOverflowError)
        return InvalidRequest(cause, status) if refused else Unavailable(cause, status)


def _block(data_url: str) -> dict[str, str]:
    header, _, data = data_url.partition(",")
    return {"type": "image", "base64": data, "mime_type": header[len("data:") :].partition(";")[0]}
