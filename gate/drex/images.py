"""Making images small enough to send. Pillow loads on first use."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gate.core.media import IMAGE_FORMATS, MAX_IMAGE_PIXELS, image_bytes
from gate.drex.errors import ImageError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGES = 8
INLINE_BYTES = 3_000_000  # of data URLs in all, which leaves 1 MB of the body for text
_HOST_PIXELS = 40_000_000  # the host refuses more
_MODEL_PIXELS = 1_638_400  # and scales down to this
_SENDABLE = ("PNG", "JPEG", "WEBP")


def _data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data).decode()}"


def _shrunk(image: Image, budget: int) -> str:
    from PIL import Image, ImageOps

    scale = min(1.0, (_MODEL_PIXELS / (image.width * image.height)) ** 0.5)
    image.thumbnail((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    layer = ImageOps.exif_transpose(image).convert("RGBA")
    # On white, since JPEG would turn transparency black and hide dark text.
    flat = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    while True:
        out = io.BytesIO()
        flat.save(out, "JPEG", quality=85)
        url = _data_url(out.getvalue(), "JPEG")
        if len(url) <= budget:
            return url
        if max(flat.size) < 64:
            raise ImageError("There is no room left for the image in the request.")
        flat.thumbnail((max(1, flat.width * 3 // 4), max(1, flat.height * 3 // 4)))


def _fit(source: str, budget: int) -> str:
    from PIL import Image

    data = image_bytes(source)
    try:
        with Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as image:
            pixels = image.width * image.height
            if pixels > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            if image.format in _SENDABLE and not getattr(image, "is_animated", False):
                url = _data_url(data, image.format)
                if len(url) <= budget and pixels <= _HOST_PIXELS:
                    image.verify()
                    return url
            return _shrunk(image, budget)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ImageError(f"The image has over {MAX_IMAGE_PIXELS // 10**6} megapixels.") from None
    except (OSError, ValueError, SyntaxError):
        raise ImageError("The image is not a readable PNG, JPEG, WebP, GIF or BMP.") from None


def fit_images(sources: Sequence[str], budget: int = INLINE_BYTES) -> tuple[list[str], list[str]]:
    """Data URLs that fit one request together, in order, and why each other source was left out."""
    fitted: dict[int, str] = {}
    reasons = dict.fromkeys(
        range(MAX_IMAGES, len(sources)), f"A request takes at most {MAX_IMAGES} images."
    )
    # Smallest first, so that what a small image leaves of its share goes to the large ones.
    order = sorted(range(min(len(sources), MAX_IMAGES)), key=lambda i: len(sources[i]))
    for done, index in enumerate(order):
        try:
            fitted[index] = _fit(sources[index], budget // (len(order) - done))
            budget -= len(fitted[index])
        except ImageError as error:
            reasons[index] = str(error)
    return (
        [fitted[i] for i in sorted(fitted)],
        [f"Image {i + 1}: {reasons[i]}" for i in sorted(reasons)],
    )
