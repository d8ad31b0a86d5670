"""A request to a web server."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from gate.kinds.kind import Caution, Kind, Offer, in_cel, literal

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_BODIES = ("body", "json", "data", "payload")


def host_of(link: str) -> str:
    """In lower case, without the port. Raises ValueError where clients might disagree."""
    parts = urlsplit(link)
    odd = re.search(r"[\\\x00-\x20]", link.partition("?")[0]) or parts.netloc.count("@") > 1
    if odd or not parts.scheme or not re.fullmatch(r"[a-z0-9_.:-]+", parts.hostname or ""):
        raise ValueError("it is not a plain link with a host")
    return (parts.hostname or "").removesuffix(".")


def host_or_nothing(link: str) -> str:
    with suppress(ValueError):
        return host_of(link)
    return ""


def link_cautions(link: str) -> Iterator[Caution]:
    if not (host := host_or_nothing(link)):
        yield Caution("The address has no plain host.", "Read all of it.")
    elif "@" in urlsplit(link).netloc:
        yield Caution("The address has a name before its host.", f"It goes to {host}.")


class Http(Kind):
    name = "http"
    title = "The request"
    usual = ("url", "uri", "endpoint")

    @property
    def method(self) -> str:
        """Empty if neither an argument nor the tool's name gives it."""
        if isinstance(given := self.args.get("method"), str):
            return given.upper()
        named = re.split(r"[\W_]+", self.call.name.upper())
        return next((word for word in named if word in _METHODS), "")

    @property
    def host(self) -> str:
        return host_or_nothing(self.text)

    @property
    def body(self) -> Any:
        return self.args.get(self.first(_BODIES))

    @property
    def shown(self) -> set[str]:
        method = ["method"] * isinstance(self.args.get("method"), str)
        return {self.argument, self.first(_BODIES), *method} if self.text else set()

    def fits(self) -> bool:
        return "://" in self.text[:20] and self.method in _METHODS

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        return link_cautions(self.text) if "//" in self.text else iter(())

    def offers(self) -> Iterator[Offer]:
        yield Offer("this exact request", "")
        if self.host:
            test = f"{self.subject}.host() == {literal(self.host)}"
            if "method" in self.args:
                test += f" && {in_cel('method')} == {literal(self.args['method'])}"
            yield Offer(f"{self.method} requests to {self.host}".strip(), test)
