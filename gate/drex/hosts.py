"""Where requests go, which key may go with them, and what that host accepts."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from gate.drex.errors import ConfigurationError

Backend = Literal["nace", "openrouter", "other"]

NACE_URL = "https://console.nace.ai"
OPENROUTER_URL = "https://openrouter.ai/api"
DEFAULT_MODEL = "drex-latest"
# Nace's SDK reads these, so they stand in where ours are unset.
_SDK_NAMES = {"NACE_API_KEY": "DREX_API_KEY", "NACE_BASE_URL": "DREX_BASE_URL"}
_BACKENDS: dict[str | None, Backend] = {
    "console.nace.ai": "nace",
    "drex.nace.ai": "nace",
    "openrouter.ai": "openrouter",
}


def _setting(name: str) -> str:
    value = os.environ.get(name, "").strip()
    return value or os.environ.get(_SDK_NAMES.get(name, name), "").strip()


@dataclass(frozen=True, slots=True)
class Host:
    base_url: str
    origin: str
    backend: Backend

    @classmethod
    def at(cls, url: str) -> Host:
        # The messages never quote the address, which may hold a password.
        try:
            parts = urlsplit(url.strip())
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        except (ValueError, KeyError):
            parts, port = urlsplit(""), 0
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigurationError("Drex's base URL must look like https://host[:port][/path].")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ConfigurationError("Drex's base URL may not hold a password or a query.")
        backend = _BACKENDS.get(parts.hostname, "other")
        if backend != "other" and parts.scheme != "https":
            raise ConfigurationError(f"{parts.hostname} must be reached over https.")
        path = re.sub(r"/v1(/systemone)?$", "", parts.path.rstrip("/"))
        if backend == "openrouter":
            path = path or "/api"
        origin = f"{parts.scheme}://{parts.hostname}:{port}"
        return cls(f"{parts.scheme}://{parts.netloc}{path}", origin, backend)

    @classmethod
    def configured(cls) -> Host:
        return cls.at(_setting("NACE_BASE_URL") or NACE_URL)

    def _is_configured(self) -> bool:
        other = Host.configured()
        return self.origin == other.origin or self.backend == other.backend == "nace"

    def is_the_deployments(self) -> bool:
        return drex_is_on() and self._is_configured()

    def key_from_environment(self) -> str:
        """NACE_API_KEY belongs to the host of NACE_BASE_URL, and goes to no other."""
        key = _setting("NACE_API_KEY") if self._is_configured() else ""
        if self.backend == "openrouter":
            return _setting("OPENROUTER_API_KEY") or ("" if key.startswith("nace_") else key)
        return key

    def model_from_environment(self) -> str:
        return (self._is_configured() and _setting("NACE_DEFAULT_DECISION_MODEL")) or DEFAULT_MODEL


def model_id(model: str, backend: Backend) -> str:
    """OpenRouter names the vendor, and has no moving alias."""
    if backend != "openrouter" or "/" in model:
        return model
    return "nace-ai/" + ("drex-max" if model == DEFAULT_MODEL else model)


def reads_images(model: str) -> bool:
    return not re.match(r"(nace-ai/)?drex-(v\d|dlm)", model)


def drex_is_on() -> bool:
    return bool(_setting("NACE_API_KEY") or _setting("NACE_BASE_URL"))
