"""What a System One host refuses. Kept apart from the client's checks, so that it can test them."""

from __future__ import annotations

import base64
import io
import json
import re
from collections.abc import Iterator
from typing import Any

MAX_BODY_BYTES = 4_194_304
MAX_TOKENS = 262_144
_MODEL = re.compile(r"drex-(latest|max(-finance|-v[\d.]+)?|v[\d.]+)")
_MEDIA_TEXT = re.compile(
    r"data:(image|audio|video|application)/[\w.+-]+;base64,\w|^(iVBORw0KGgo|/9j/|JVBERi0)[\w+/]{40}"
)
_MEDIA_PARTS = ("image", "image_url", "input_image", "audio", "input_audio", "file")
_MEDIA_KEYS = {"base64", "data", "url", "source", "image_url", "input_audio", "file"}


def tokens(body: dict[str, Any]) -> int:
    """Four bytes a token: the real tokenizer is not public."""
    text = json.dumps([body.get("state"), body.get("questions")], ensure_ascii=False)
    return len(text.encode(errors="replace")) // 4


def _has_media(value: Any) -> bool:
    if isinstance(value, dict):
        is_part = value.get("type") in _MEDIA_PARTS and not _MEDIA_KEYS.isdisjoint(value)
        return is_part or any(map(_has_media, [*value, *value.values()]))
    if isinstance(value, list):
        return any(map(_has_media, value))
    return isinstance(value, str) and bool(_MEDIA_TEXT.search(value))


def _question_fault(question: Any) -> str | None:
    if not isinstance(question, dict) or not isinstance(question.get("instructions"), str):
        return "instructions must be a string"
    kind, criteria = question.get("type"), question.get("criteria")
    if kind == "noul":
        return None if set(criteria or ()) <= {"true", "false"} else "unknown criteria key"
    if kind not in ("choice", "score"):
        return "unknown question type"
    shape, fewest = (dict, 1) if kind == "choice" else (list, 2)
    if not isinstance(criteria, shape) or not fewest <= len(criteria) <= 255:
        return f"criteria must hold {fewest} to 255 options"
    return None


def _image_fault(source: Any) -> str | None:
    from PIL import Image

    try:
        data = base64.b64decode(source.rpartition(",")[2], validate=True)
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP")) as image:
            if image.width * image.height > 40_000_000:
                return "more than 40 megapixels"
            return "animated" if getattr(image, "is_animated", False) else None
    except (AttributeError, ValueError, OSError):
        return "not an inline PNG, JPEG or WebP"


def faults(body: Any, size: int, openrouter: bool) -> Iterator[tuple[str, str]]:
    """Each thing wrong with a request, as a path and a message."""
    if not isinstance(body, dict) or "state" not in body:
        yield "state", "required"
        return
    body = dict(body)
    model, images = str(body.get("model", "drex-latest")), body.get("images", [])
    if openrouter:
        if "images" in body:
            yield "images", "unknown key"
        model = model.removeprefix("nace-ai/") if "/" in model else ""
        if isinstance(parts := body["state"], list):
            shown = [p for p in parts if isinstance(p, dict) and p.get("type") == "image_url"]
            images = [part["image_url"]["url"] for part in shown]
            body["state"] = [part for part in parts if part not in shown]
    if not _MODEL.fullmatch(model):
        yield "model", "unknown model"
    if size > MAX_BODY_BYTES:
        yield "", f"the body is over {MAX_BODY_BYTES} bytes"
    if tokens(body) > MAX_TOKENS:
        yield "state", f"the request is over {MAX_TOKENS} tokens"
    questions = body.get("questions")
    most_questions, most_images = (16, 4) if openrouter else (512, 8)
    if not isinstance(questions, dict) or not 1 <= len(questions) <= most_questions:
        yield "questions", f"give 1 to {most_questions} questions"
        return
    for name, question in questions.items():
        if fault := _question_fault(question):
            yield f"questions.{name}", fault
    for key in ("state", "questions"):
        if _has_media(body[key]):
            yield key, "media belongs in images"
    if len(images) > most_images:
        yield "images", f"at most {most_images} images"
    for index, image in enumerate(images):
        if fault := _image_fault(image):
            yield f"images.{index}", fault
