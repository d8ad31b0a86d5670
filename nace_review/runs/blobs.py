"""Stores a thread's images and long texts once each, by hash."""

from __future__ import annotations

import base64
import hashlib
import re
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress

from gate.core.media import image_bytes
from gate.drex.errors import ImageError
from nace_review import db
from nace_review.runs.leases import SQL, Lease

_DATA_URL = re.compile(r"data:[\w.+/-]{0,100};base64,", re.ASCII)


class Blobs:
    """Call it on a database thread. A reference is `DIGEST t` for text, or `DIGEST b PREFIX`."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._lock = threading.Lock()
        self._stored: set[str] = set()
        # Keyed by the strings themselves, which keep their hash: looking one up again is free.
        self._references: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def store_text(self, text: str) -> str:
        """Base64 is stored decoded, which is smaller, and is the very blob that a card shows."""
        if text not in self._references:
            prefix = found.group() if (found := _DATA_URL.match(text)) else ""
            data = _exact_base64(text[len(prefix) :])
            if data is None:
                reference = f"{self._store(text.encode(errors='surrogatepass'))} t"
            else:
                reference = f"{self._store(data)} b {prefix}"
            self._references[text], self._texts[reference] = reference, text
        return self._references[text]

    def fetch(self, references: Collection[str]) -> dict[str, str]:
        if missing := [reference for reference in references if reference not in self._texts]:
            with db.cursor(binary=True) as cursor:
                cursor.execute(
                    SQL.blobs, [self._lease.run.thread_id, [each[:64] for each in missing]]
                )
                found = {row["digest"]: row["data"] for row in cursor}
            self._stored.update(found)
            for reference in missing:
                data = found[reference[:64]]
                if reference[65] == "t":
                    text = data.decode(errors="surrogatepass")
                else:
                    text = reference[67:] + base64.b64encode(data).decode()
                self._references[text], self._texts[reference] = reference, text
        return self._texts

    def images(self, sources: Iterable[str]) -> list[str]:
        """The digests of those sources that hold any bytes. Pages check that they are pictures."""
        digests = []
        for source in sources:
            reference = self._references.get(source, "")
            with suppress(ImageError):
                digests.append(
                    reference[:64] if reference[65:66] == "b" else self._store(image_bytes(source))
                )
        return digests

    def _store(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with self._lock:  # so that nobody refers to it before it is committed
            if digest not in self._stored:
                db.query(SQL.store_blob, {**self._lease.params, "digest": digest, "data": data})
                self._stored.add(digest)
        return digest


def _exact_base64(text: str) -> bytes | None:
    """The bytes, if encoding them gives this very text again."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if base64.b64encode(data).decode() == text else None
