"""Stored images, as pages may serve them."""

from __future__ import annotations

from io import BytesIO

from PIL import Image

from gate.core.media import IMAGE_FORMATS, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from nace_review.runs.models import Blob


def load_image(thread_id: str, digest: str) -> tuple[bytes, str] | None:
    """The bytes and their true content type, or None unless they decode as a plain picture."""
    blob = Blob.objects.filter(thread_id=thread_id, digest=digest).first()
    data = bytes(blob.data) if blob else b""
    return (data, kind) if (kind := content_type(data)) else None


def content_type(data: bytes) -> str | None:
    if len(data) > MAX_IMAGE_BYTES:
        return None
    try:
        with Image.open(BytesIO(data), formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                return None
            image.load()
            return Image.MIME["JPEG" if image.format == "MPO" else str(image.format)]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
