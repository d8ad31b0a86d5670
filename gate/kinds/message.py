"""A mail, or any other message to people."""

from __future__ import annotations

import re
from collections.abc import Iterator
from email.utils import getaddresses
from typing import Any

from gate.kinds.kind import Kind, Offer, in_cel, listed, literal

_RECIPIENTS = ("to", "recipient", "recipients", "to_email", "email", "channel", "cc", "bcc")
_BODIES = ("body", "content", "message", "text", "html")
_ADDRESS = re.compile(r"[\w.+'=-]+@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII)
MAX_LENGTH = 20_000


def addresses_in(value: Any) -> list[str]:
    """Of a text or a list of texts, in lower case. Raises ValueError unless all are plain."""
    texts = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(each, str) for each in texts) or sum(map(len, texts)) > MAX_LENGTH:
        raise ValueError("it is not a short list of texts")
    texts = [each for each in texts if each.strip()]
    found = [address.lower() for _, address in getaddresses(texts)]
    # An address in a display name or a comment is a recipient to some mailers.
    if len(found) != "".join(texts).count("@") or not all(map(_ADDRESS.fullmatch, found)):
        raise ValueError("it is not a plain list of addresses")
    return found


def domain_of(value: str) -> str:
    (address,) = addresses_in(value)
    return address.partition("@")[2]


class Mail(Kind):
    name = "message"
    title = "The message"
    usual = _RECIPIENTS

    @property
    def fields(self) -> list[str]:
        """The arguments that name recipients."""
        return [
            name for name in dict.fromkeys((self.argument, *_RECIPIENTS)) if self.args.get(name)
        ]

    @property
    def body_name(self) -> str:
        return next((name for name in _BODIES if isinstance(self.args.get(name), str)), "")

    @property
    def body(self) -> str:
        return str(self.args.get(self.body_name, ""))

    @property
    def shown(self) -> set[str]:
        attached = ["attachments"] * bool(self.args.get("attachments"))
        return {*self.fields, "subject", self.body_name, *attached} if self.fields else set()

    def fits(self) -> bool:
        return bool(self.fields and self.body_name) and (
            "subject" in self.args or "@" in str(self.value)[:300]
        )

    def offers(self) -> Iterator[Offer]:
        yield Offer("this exact message", "")
        try:
            found = sorted({each for name in self.fields for each in addresses_in(self.args[name])})
        except ValueError:
            return
        if 0 < len(found) <= 3:
            yield Offer(f"mail to {listed(found)}", self._all(f"a in {literal(found)}"))
        if len(domains := {domain_of(each) for each in found}) == 1:
            (domain,) = domains
            yield Offer(
                f"mail to anyone at {domain}", self._all(f"a.domain() == {literal(domain)}")
            )

    def _all(self, test: str) -> str:
        """Also of the recipients that this call leaves out, such as a later call's `bcc`."""
        names = list(dict.fromkeys((self.argument, *_RECIPIENTS)))
        each = f"!(k in args) || args[k] == null || args[k].addresses().all(a, {test})"
        return f"size({in_cel(self.argument)}) > 0 && {literal(names)}.all(k, {each})"
