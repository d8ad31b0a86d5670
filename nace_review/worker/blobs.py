"""Stores a thread's images and long texts once each, by hash."""

from __future__ import annotations

import base64
import hashlib
import re
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress

from gate.drex.errors import ImageError
from gate.media import image_bytes
from nace_review import db
from nace_review.runs.actions import calls
from nace_review.runs.actions.leases import Lease

_DATA_URL = re.compile(r"data:[\w.+/-]{0,100};base64,", re.ASCII)


class Blobs:
    """Call it on a database thread. A ticket is `DIGEST t` for text, or `DIGEST b PREFIX`."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._lock = threading.Lock()
        self._stored: set[str] = set()
        # Keyed by the strings themselves, which keep their hash: looking one up again is free.
        self._tickets: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def stow(self, text: str) -> str:
        """Base64 is stored decoded, which is smaller, and is the very blob that a card shows."""
        if text not in self._tickets:
            prefix = found.group() if (found := _DATA_URL.match(text)) else ""
            data = _exact_base64(text[len(prefix) :])
            if data is None:
                ticket = f"{self._store(text.encode(errors='surrogatepass'))} t"
            else:
                ticket = f"{self._store(data)} b {prefix}"
            self._tickets[text], self._texts[ticket] = ticket, text
        return self._tickets[text]

    def fetch(self, tickets: Collection[str]) -> dict[str, str]:
        if missing := [ticket for ticket in tickets if ticket not in self._texts]:
            sql = "SELECT digest, data FROM runs_blob WHERE thread_id = %s AND digest = ANY(%s)"
            with db.cursor(binary=True) as cursor:
                cursor.execute(sql, [self._lease.run.thread_id, [each[:64] for each in missing]])
                found = {row["digest"]: row["data"] for row in cursor}
            self._stored.update(found)
            for ticket in missing:
                data = found[ticket[:64]]
                if ticket[65] == "t":
                    text = data.decode(errors="surrogatepass")
                else:
                    text = ticket[67:] + base64.b64encode(data).decode()
                self._tickets[text], self._texts[ticket] = ticket, text
        return self._texts

    def images(self, sources: Iterable[str]) -> list[str]:
        """The digests of those sources that hold any bytes. Pages check that they are pictures."""
        digests = []
        for source in sources:
            ticket = self._tickets.get(source, "")
            with suppress(ImageError):
                digests.append(
                    ticket[:64] if ticket[65:66] == "b" else self._store(image_bytes(source))
                )
        return digests

    def _store(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with self._lock:  # so that nobody refers to it before it is committed
            if digest not in self._stored:
                calls.store_blob(self._lease, digest, data)
                self._stored.add(digest)
        return digest


def _exact_base64(text: str) -> bytes | None:
    """The bytes, if encoding them gives this very text again."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if base64.b64encode(data).decode() == text else None
