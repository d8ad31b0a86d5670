"""Finding media in JSON, and taking it out."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from typing import Any

from gate.drex.errors import ImageError

# For the judge and for pages alike, so that a reviewer can see whatever was judged.
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
MAX_IMAGE_BYTES = 64 * 2**20
MAX_IMAGE_PIXELS = 80_000_000

_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_FILE_TYPES = ("audio", "input_audio", "video", "file", "input_file", "document", "media")
_PAYLOAD_KEYS = ("base64", "data", "blob", "file_data", "url", "file_uri", "file_id")
_WRAPPERS = ("image_url", "source", "inline_data", "inlineData", "resource", "file", "input_audio")

# How PNG, JPEG and GIF files, RIFF (WebP, WAV), PDF, MP3, Ogg and ZIP begin in base64.
_MAGIC = "iVBORw0KGgo|/9j/|R0lGOD|UklGR|JVBERi0|SUQz|T2dnUw|UEsDB"
_BASE64 = r"[A-Za-z0-9+/]++(?:\r?\n[A-Za-z0-9+/]{60,}+)*+={0,2}"
_DATA_URL = (
    rf"(?i:data:(?P<mime>[\w.+/-]{{0,100}})(?:;[\w=.-]{{1,60}}){{0,4}};base64,)(?P<data>{_BASE64})"
)
_BARE_FILE = rf"(?<![A-Za-z0-9+/])(?=(?:{_MAGIC})[A-Za-z0-9+/]{{40}}){_BASE64}"
MEDIA_TEXT = re.compile(f"(?=[dDi/RUJST])(?:{_DATA_URL}|{_BARE_FILE})")
_REMOTE = re.compile(r"\s{0,8}[A-Za-z][\w+.-]{0,20}://")


def _holder(block: Mapping[str, Any]) -> Mapping[str, Any]:
    """The part of a block that has the payload: each vendor nests it under another key."""
    for key in _WRAPPERS:
        inner = block.get(key)
        if isinstance(inner, Mapping):
            return inner
        if key == "image_url" and isinstance(inner, str):
            return {"url": inner}
    return block


def media_kind(block: object) -> str | None:
    """ "image" or "file" for a media content block, inline or not; None for anything else."""
    if not isinstance(block, Mapping):
        return None
    kind = block.get("type")
    google = "inline_data" in block or "inlineData" in block
    if not (google or kind in _IMAGE_TYPES or kind in _FILE_TYPES or kind == "resource"):
        return None
    holder = _holder(block)
    if not any(isinstance(holder.get(key), str | bytes) for key in _PAYLOAD_KEYS):
        return None
    mime = holder.get("mime_type") or holder.get("mimeType") or holder.get("media_type")
    return "image" if kind in _IMAGE_TYPES or str(mime).startswith("image/") else "file"


def inline_image(block: object) -> str | None:
    """The data URL or base64 in a LangChain, OpenAI, Anthropic, Google or MCP image block."""
    if not isinstance(block, Mapping) or media_kind(block) != "image":
        return None
    holder = _holder(block)
    for key in ("base64", "data", "blob", "file_data"):
        payload = holder.get(key)
        if isinstance(payload, bytes):
            return base64.b64encode(payload).decode()
        if isinstance(payload, str) and payload and not _REMOTE.match(payload):
            return payload
    url = holder.get("url")
    return url if isinstance(url, str) and url[:5].lower() == "data:" else None


def image_bytes(source: str) -> bytes:
    """Decode a data URL or bare base64. A string is never read as a path, nor fetched."""
    if _REMOTE.match(source):
        raise ImageError("The image is a remote URL, and those are never fetched.")
    if len(source) > MAX_IMAGE_BYTES * 4 // 3:
        raise ImageError(f"The image is larger than {MAX_IMAGE_BYTES >> 20} MiB.")
    if source[:5].lower() == "data:":
        source = source.partition(",")[2]
    try:
        return base64.b64decode(source + "==", altchars=b"-_")
    except ValueError:
        raise ImageError("The image is neither a data URL nor base64.") from None


def placeholder(match: re.Match[str]) -> str:
    """What stands in for one match of MEDIA_TEXT."""
    if data := match["data"]:
        # Text in a data URL stays readable, or a script could hide from the judge in one.
        try:
            base64.b64decode(data[:8]).decode("ascii")
            return f"[data URL, decoded: {scrub_media(image_bytes(data).decode())}]"
        except (ValueError, ImageError):
            pass
    size = (match.end() - match.start()) * 3 // 4
    return f"[{match['mime'] or 'base64'} file left out, about {size} bytes]"


def scrub_media(value: Any) -> Any:
    """A copy of some JSON that Drex accepts as state. Only the media's own bytes are lost."""
    if isinstance(value, str):
        return MEDIA_TEXT.sub(placeholder, value) if len(value) > 13 else value
    if isinstance(value, bytes):
        return f"[{len(value)} bytes left out]"
    if isinstance(value, list | tuple):
        return [scrub_media(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    plain = {
        _scrubbed_key(key, place): scrub_media(item)
        for place, (key, item) in enumerate(value.items(), 1)
    }
    # Its other fields may be what matters in a call, so a part is kept, as text.
    return f"[media part: {_flat(plain)}]" if media_kind(value) else plain


def _scrubbed_key(key: Any, place: int) -> Any:
    """Numbered, or two files of one size would share a key, and one's value would be hidden."""
    scrubbed = scrub_media(key) if isinstance(key, str) else key
    return key if scrubbed == key else f"{scrubbed} (key {place})"


def _flat(value: Any) -> str:
    """Without quotes: escaping them would double the text at each part within a part."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flat(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flat, value))}]" if isinstance(value, list) else str(value)
